"""The one error that users see."""


class TrainwatchError(Exception):
    """Something the user can put right. The hint is a command to type or a key to set."""

    def __init__(self, message: str, hint: str, status: int | None = None) -> None:
        super().__init__(f"{message}. {hint}")
        self.status = status  # where the shell has a status for it, such as 127
