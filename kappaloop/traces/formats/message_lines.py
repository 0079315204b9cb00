"""Messages that come one to a line."""

from collections.abc import Iterable

from kappaloop.core.errors import InputError
from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.formats.codex import is_early_marker, read_sessions
from kappaloop.traces.formats.message_list import NAMES, read_run
from kappaloop.traces.formats.mini_swe_agent import MINI_SWE_AGENT
from kappaloop.traces.formats.swe_agent import SWE_AGENT
from kappaloop.traces.messages.lists import is_message, read_messages
from kappaloop.traces.messages.pydantic_ai import is_pydantic_ai_message
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.values import Json, as_text, first, name_in


def _read(line: Json) -> list[TraceFragment]:
    if not is_early_marker(line):
        read_messages([line])  # A fault is then reported on its own line.
    return [TraceFragment(_join, _conversation_of(line), line)]


def _conversation_of(message: Json) -> str | None:
    if is_pydantic_ai_message(message):  # Each turn of its conversations is a `run_id`.
        return name_in(first(message, "conversation_id", "run_id"))
    return name_in(first(message, "trace_id", "run_id", "conversation_id", "session_id", "thread_id"))


def _join(key: str, parts: list[TraceFragment]) -> Iterable[LoggedRun | InputError]:
    listed = [part.value for part in parts]
    if any(map(is_early_marker, listed)):
        return read_sessions(key, parts)
    if is_pydantic_ai_message(listed[0]):  # A later run repeats the earlier ones, with their times.
        listed = list({as_text(message): message for message in listed}.values())
    record = {"messages": listed}
    own_format = next((each for each in (SWE_AGENT, MINI_SWE_AGENT) if each.recognises(record)), None)
    (run,) = own_format.read(record) if own_format else [read_run(record)]
    run.sources = [*run.sources, listed[0]]
    run.facts = run.facts | {"id": _conversation_of(listed[0])}
    return [run]


MESSAGE_LINES = Format(
    (*NAMES, "codex", "swe_agent", "mini_swe_agent"), lambda line: is_message(line) or is_early_marker(line), _read
)
