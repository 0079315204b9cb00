"""Messages sorted into instructions, a task and steps, with each result on its call."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from kappaloop.core.span import Span
from kappaloop.core.trace import Step, ToolCall
from kappaloop.traces.messages.message import Call, Message
from kappaloop.traces.times import moment

Built = TypeVar("Built")


class Conversation(NamedTuple):
    instructions: str
    task: str
    steps: tuple[Step, ...]
    spans: list[Span]


def converse(messages: Iterable[Message], *, make_spans: bool) -> Conversation:
    """Sort messages into instructions, a task and steps, and put each result on its call.

    With `make_spans`, a message that carries a time, a model or tokens gets a span to hold them.
    """
    instructions: list[str] = []
    task: list[str] = []
    turns: list[Message] = []
    spans: list[Span] = []
    unanswered: dict[str, list[Call]] = {}
    for message in messages:
        role = message.role
        is_measured = make_spans and (message.time or message.tokens or message.model)
        if role == "tool" and (waiting := unanswered.get(message.call_id)):
            call = waiting.pop()
            call.result = message.text
            call.failed = message.failed
            if is_measured:
                spans.append(_span_of(message, len(spans), call.name))
                call.span_id = spans[-1].id
        elif role == "system" and not turns:
            instructions.append(message.text)
        elif role == "user" and not (turns and task):
            task.append(message.text)
        else:
            # Ids repeat within real runs. A result answers the latest turn that used its id, in call order.
            for call in reversed(message.calls):
                if not call.is_settled:
                    unanswered.setdefault(call.id, []).append(call)
            if is_measured and role == "assistant":
                spans.append(_span_of(message, len(spans)))
                message.span_id = spans[-1].id
            if message.text or message.calls or message.reasoning or role == "tool":
                turns.append(message)
    return Conversation("\n\n".join(instructions), "\n\n".join(task), tuple(map(_step_of, turns)), spans)


def _step_of(turn: Message) -> Step:
    fields = {
        "role": turn.role,
        "text": turn.text,
        "reasoning": turn.reasoning,
        "calls": tuple([_call_of(call) for call in turn.calls]) if turn.calls else (),
        "agent": None if turn.role == "tool" else turn.agent,
        "span_id": turn.span_id,
    }
    return frozen(Step, fields)


def _call_of(c: Call) -> ToolCall:
    fields = {"name": c.name, "arguments": c.arguments, "result": c.result, "failed": c.failed, "span_id": c.span_id}
    return frozen(ToolCall, fields)


def frozen(kind: type[Built], fields: dict[str, Any]) -> Built:
    """A frozen dataclass from all its fields. Its own __init__ sets them one by one, at four times the cost."""
    built = object.__new__(kind)
    object.__setattr__(built, "__dict__", fields)
    return built


def _span_of(message: Message, count: int, tool: str = "") -> Span:
    """A span that holds a message's time, model and tokens.

    A message's time is when it was complete. When its work began is not known.
    """
    return Span(
        id=f"message-{count + 1}",
        kind="tool" if tool else "model",
        name=tool,
        ended_at=moment(message.time),
        status="error" if message.failed else None,
        agent=message.agent,
        model=message.model,
        tokens=message.tokens,
    )
