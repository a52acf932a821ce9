"""Fuchs's three measures, and their test signals."""
