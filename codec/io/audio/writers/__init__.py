"""The writers package."""
