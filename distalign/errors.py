"""The errors that users are meant to read."""


class DistalignError(Exception):
    """An expected failure. Its message says what was found, where, and what to do."""


class UsageError(DistalignError):
    """The command cannot start: a wrong path, option or output."""


class DataError(DistalignError):
    """One subject or file cannot be used. Other subjects go on."""


class RunError(DistalignError):
    """The run cannot go on. What it finished is kept, and the same command resumes it."""
