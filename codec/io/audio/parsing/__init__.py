"""Byte-level parsing that several file formats share. Nothing here decodes audio."""
