"""The core decoder. It defines the format, and the encoder runs it for its reconstruction."""
