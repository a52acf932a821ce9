"""The .smc container: its format and writer, readers, seeking, tags and error recovery."""
