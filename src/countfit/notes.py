"""What a user must know about a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """Something that a user must know about a result.

    Attributes
    ----------
    code : str
        A fixed word for programs to test, such as "separation".
    message : str
        The note in sentences, for people to read.
    """

    code: str
    message: str

    def __str__(self) -> str:
        return self.message
