"""The encoder: the packet loop, its records, and every search. No decoder depends on it."""
