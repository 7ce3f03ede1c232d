"""The one exception that users meet."""


class PickglassError(Exception):
    """A failure that the user can mend. It reads as one line: the cause, then the remedy."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return " ".join(f"{self.cause}; {self.remedy}".splitlines())
