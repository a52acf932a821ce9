"""Adapters for the decoding libraries, FFmpeg and libsndfile."""
