"""A sign that a trace is not all that its log holds, or holds something twice."""

from dataclasses import dataclass
from typing import Literal

DoubtKind = Literal[
    "stray_result",
    "unasked_call",
    "repeated_id",
    "cut_span",
    "call_as_text",
    "unread_calls",
    "unread_content",
    "unread_tokens",
    "token_total",
    "unknown_role",
]


@dataclass(frozen=True)
class Doubt:
    """A sign that a trace was misread."""

    kind: DoubtKind
    """Which sign it is, such as "stray_result"."""
    example: str
    """Points at the first case in the trace. It holds names and numbers only, since it reaches CI logs."""
