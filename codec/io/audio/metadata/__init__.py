"""Text tags and pictures: their names, and reading and writing them in each file format."""
