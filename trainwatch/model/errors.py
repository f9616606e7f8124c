"""Defines the one type of error that users see."""


class TrainwatchError(Exception):
    """A problem that the user can fix. The hint is a command to type or a key to set."""

    def __init__(self, message: str, hint: str, status: int | None = None) -> None:
        super().__init__(f"{message}. {hint}")
        self.status = status  # This is set if shells have an exit status for the problem, such as 127.
