"""The Python API, which `codec` exports. The CLI is built on it."""
