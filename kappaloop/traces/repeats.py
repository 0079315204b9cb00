"""Telling a trace that appears twice from two traces with one id."""

from typing import Any

from pydantic_core import to_json, to_jsonable_python

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.period import milliseconds
from kappaloop.core.trace import Tool, Trace

_TOOL_SETS_KEPT = 64


class DistinctRuns:
    """For work that finds no trace by its id. Only a copy of a run, with all that is said of it, is a repeat."""

    def __init__(self) -> None:
        self._seen = set[str]()

    def is_new(self, trace: Trace, place: str = "") -> bool:
        facts = [trace.agent_version, milliseconds(trace.started_at), trace.success, trace.group, trace.session]
        metadata = to_jsonable_python(dict(trace.metadata), serialize_unknown=True)
        before = len(self._seen)
        self._seen.add(digest([trace.id, trace.hash, trace.agent_model, facts, metadata]))
        return len(self._seen) > before


class Repeats:
    """Remembers each trace if the caller holds them anyway, and otherwise a fingerprint."""

    def __init__(self, *, held: bool) -> None:
        self._held = held
        self._seen: dict[str, tuple[Trace | int, str]] = {}
        # By identity, since runs share their tools. Holding each tuple keeps its id from being reused.
        self._tools: dict[int, tuple[int, tuple[Tool, ...]]] = {}

    def is_new(self, trace: Trace, place: str) -> bool:
        """Raises InputError if a different trace had this id."""
        if trace.id not in self._seen:
            self._seen[trace.id] = (trace if self._held else self._fingerprint(trace), place)
            return True
        first, first_place = self._seen[trace.id]
        is_same = first.hash == trace.hash if isinstance(first, Trace) else first == self._fingerprint(trace)
        if not is_same:
            raise InputError(
                f"{place}: the id {trace.id!r} is already used by a different trace ({first_place}). "
                "Give each run its own id, and put what they share in `group`."
            )
        return False

    def _fingerprint(self, trace: Trace) -> int:
        """Covers what `Trace.hash` does in a fraction of the time, but only holds within one process."""
        if (tools := self._tools.get(id(trace.tools))) is None:
            if len(self._tools) == _TOOL_SETS_KEPT:
                self._tools.clear()
            tools = self._tools[id(trace.tools)] = (hash(to_json(trace.tools)), trace.tools)
        plan = trace.plan and (trace.plan.text, trace.plan.step)
        seen: list[Any] = [trace.task, trace.instructions, plan, tools[0]]
        arguments: list[Any] = [trace.reference and len(trace.reference)]
        for call in trace.reference or ():
            seen.append(call.name)
            arguments.append(call.arguments)
        for step in trace.steps:
            seen += step.role, step.agent, step.text, step.reasoning
            for call in step.calls:
                seen += call.name, call.result, call.failed
                arguments.append(call.arguments)
        seen.append(to_json(arguments))
        return hash(tuple(seen))
