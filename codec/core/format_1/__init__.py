"""Decoding code that only streams of format 1 need."""
