"""Voice activity detection, and comfort noise for the inactive packets."""
