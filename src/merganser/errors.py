"""The error that users can cure."""


class InputError(ValueError):
    """A file, setting or path cannot be used. The message names the cause and the cure."""
