"""Whole conversations cut into a trace for each turn, as applications and tracers log them."""

from datetime import UTC, datetime, timedelta

from tests.support.spans import model_span

START = datetime(2026, 3, 1, tzinfo=UTC)


def without_calls(history):
    return [{"role": m["role"], "content": m["content"]} for m in history if m["role"] != "tool" and m["content"]]


REPLAYS = {
    "whole": lambda history: history,
    "none": lambda history: [],
    "last 4 messages": lambda history: history[-4:],
    "last message": lambda history: history[-1:],
    "no calls": without_calls,
    "last 3, no calls": lambda history: without_calls(history)[-3:],
}


def _cut(messages, replay):
    """For each turn, the messages that it is sent before the user's, and its own."""
    system = [m for m in messages if m["role"] == "system"]
    said = [m for m in messages if m["role"] != "system"]
    starts = [n for n, m in enumerate(said) if m["role"] == "user"]
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        yield system + REPLAYS[replay](said[:start]), said[start:end]


def as_chat_logs(session, messages, replay="whole", *, timed=True):
    return [
        {"id": f"{session}.{n}", "session": session, "messages": before + own}
        | ({"started_at": (START + timedelta(minutes=n)).isoformat()} if timed else {})
        for n, (before, own) in enumerate(_cut(messages, replay))
    ]


def as_spans(session, messages, replay="whole"):
    """A span for each model call. A last message that the agent never answers is in none."""
    return [
        model_span(
            f"call-{n}",
            None,
            1000 * turn + n,
            before + own[:n],
            reply,
            trace_id=f"{session}.{turn}",
            session__id=session,
        )
        for turn, (before, own) in enumerate(_cut(messages, replay))
        for n, reply in enumerate(own)
        if reply["role"] == "assistant"
    ]
