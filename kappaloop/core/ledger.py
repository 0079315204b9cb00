"""The record of how a question's labels have been used: which were shown, and which versions were measured on them.

An entry names runs by `mark`, so it holds none of their text. Of two entries with one key, the earlier stands.
"""

from dataclasses import dataclass
from typing import ClassVar

from kappaloop.core.digest import digest


def mark(name: str) -> str:
    """What stands in the ledger for the id of a trace, or for a group."""
    return digest(["ledger", name])[:10]


@dataclass(frozen=True, kw_only=True)
class Measuring:
    """A version of a judge was measured on the labels of these `runs`, at a time in seconds since 1970."""

    KIND: ClassVar[str] = "measuring"

    judge: str
    fingerprint: str
    wording: str
    variant: str
    runs: tuple[str, ...]
    at: float

    @property
    def key(self) -> str:
        return digest([self.fingerprint, self.runs])


@dataclass(frozen=True, kw_only=True)
class Showing:
    """Someone was shown how a judge fares on the labels of these `runs`. A reveal includes the held-out half."""

    KIND: ClassVar[str] = "showing"

    judge: str
    runs: tuple[str, ...]
    is_reveal: bool
    at: float

    @property
    def key(self) -> str:
        return digest([self.judge, self.runs, self.is_reveal])
