"""The exception for invalid user input."""


class InputError(ValueError):
    """A file, model or option that cannot be used. The message is one line and names the cause."""
