"""Audio files, label files, tables, playback and atomic file output."""
