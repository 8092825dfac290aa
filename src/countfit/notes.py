"""What a user must know about a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """A `code` for programs to test, and a `message` for people to read."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message
