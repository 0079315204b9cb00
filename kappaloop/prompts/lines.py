"""The lines of a transcript, which shortening cuts in place."""

from dataclasses import dataclass, field
from typing import Literal

from kappaloop.core.trace import Step

# `brief` is what the agent was given before the task: its instructions and its tools.
LineKind = Literal["brief", "task", "plan", "expected", "turn", "arguments", "result", "error"]


@dataclass(slots=True)
class Line:
    """A `head` of our own, and a `text` from the trace. `call` numbers the call whose arguments or result it holds."""

    kind: LineKind
    head: str
    text: str = ""
    call: int | None = None

    @property
    def length(self) -> int:
        return len(self.head) + len(self.text) + 1


@dataclass(slots=True)
class Entry:
    """The lines of one step."""

    number: int
    step: Step
    lines: list[Line] = field(default_factory=list)
    is_dropped: bool = False


def omission(characters: int) -> str:
    return f" [... {characters} characters omitted ...] "


def gap(first: int, last: int) -> str:
    return f"[... steps {first} to {last} omitted ...]"
