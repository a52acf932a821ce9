"""The range coder, the packet syntax and the container."""

STREAM_MAGIC = b"SMC"
