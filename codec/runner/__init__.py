"""Runs a command on one file, or on a batch of files."""
