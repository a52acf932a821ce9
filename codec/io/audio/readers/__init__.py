"""One module per input format: it validates the structure and splits concatenated files."""
