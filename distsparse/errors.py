"""The errors that distsparse raises on purpose."""


class InputError(ValueError):
    """The data or the settings cannot be used; the message names the cause."""


class RankError(RuntimeError):
    """A rank failed or was lost for a reason other than bad input."""
