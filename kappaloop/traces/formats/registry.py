"""The formats, in the order in which they are tried on a record."""

import pkgutil
from collections.abc import Callable
from typing import Any

from kappaloop.core.arguments import checks_arguments
from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.traces.formats.adk import ADK
from kappaloop.traces.formats.agents_sdk import AGENTS_SDK
from kappaloop.traces.formats.atif import ATIF
from kappaloop.traces.formats.base import Format
from kappaloop.traces.formats.claude_code import CLAUDE_CODE
from kappaloop.traces.formats.codex import CODEX
from kappaloop.traces.formats.codex_exec import CODEX_EXEC
from kappaloop.traces.formats.deepeval import DEEPEVAL
from kappaloop.traces.formats.exchanges import EXCHANGES
from kappaloop.traces.formats.input_output import INPUT_OUTPUT
from kappaloop.traces.formats.inspect import INSPECT, INSPECT_SAMPLE
from kappaloop.traces.formats.langfuse import LANGFUSE
from kappaloop.traces.formats.langsmith import LANGSMITH
from kappaloop.traces.formats.message_lines import MESSAGE_LINES
from kappaloop.traces.formats.message_list import MESSAGE_LIST, holds_conversation
from kappaloop.traces.formats.mini_swe_agent import MINI_SWE_AGENT
from kappaloop.traces.formats.mlflow import MLFLOW
from kappaloop.traces.formats.otel import OTEL
from kappaloop.traces.formats.swe_agent import SWE_AGENT
from kappaloop.traces.objects import as_json
from kappaloop.traces.values import Json

# A span or an API call can hold messages under `input`, so such a record is tried as a conversation late.
_PLAIN = Format(MESSAGE_LIST.names, lambda r: holds_conversation(r) and not EXCHANGES.recognises(r), MESSAGE_LIST.read)
BUILTIN = (
    SWE_AGENT,
    MINI_SWE_AGENT,
    INSPECT_SAMPLE,
    _PLAIN,
    ATIF,
    INSPECT,
    AGENTS_SDK,
    LANGSMITH,
    LANGFUSE,
    MLFLOW,
    OTEL,
    CLAUDE_CODE,
    EXCHANGES,
    MESSAGE_LIST,
    MESSAGE_LINES,
    ADK,
    CODEX,
    CODEX_EXEC,
    DEEPEVAL,
    INPUT_OUTPUT,
)
_BUILTIN_NAMES = sorted({name for each in BUILTIN for name in each.names})
# A program may have registered any other name before it became a built-in one. Its reader then wins.
_RESERVED_NAMES = frozenset(
    {"agents_sdk", "anthropic", "atif", "claude_code", "inspect", "langchain", "langfuse", "langsmith", "native"}
    | {"openai_chat", "openai_responses", "openinference", "otel_genai", "otlp"}
)
_registered: dict[str, Format] = {}


@checks_arguments
def register_format(
    name: str, read: Callable[[Json], Any], *, recognises: Callable[[Json], bool] | None = None
) -> None:
    """Teach `load_traces` a format of your own.

    `read` takes one JSON object. It returns a record in any built-in format, several of them, or None to leave the
    object out. With `recognises`, the format is tried before the built-in ones; without, it has to be named.

    Example:
        register_format("ours", lambda row: {"id": row["run"], "messages": row["turns"]})
    """
    if name in _RESERVED_NAMES:
        raise InputError(f"{name!r} is a built-in format. Choose another name.")
    _registered[name] = _own_format(name, read, recognises or (lambda record: False))


def formats_for(name: str | None) -> tuple[Format, ...]:
    """All formats, those of one name, or the function that `module:function` names."""
    if name is None:
        return (*_registered.values(), *BUILTIN)
    if name in _registered:
        return (Format((name,), lambda record: True, _registered[name].read),)
    if ":" in name:
        try:
            return (_own_format(name, pkgutil.resolve_name(name), lambda record: True),)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"The format {name!r} cannot be imported: {error}. Check PYTHONPATH.") from None
    wanted = name.strip().lower().replace("-", "_")
    if found := tuple(each for each in BUILTIN if wanted in each.names):
        return found
    raise InputError(f"Unknown format {name!r}. {suggest(name, [*_BUILTIN_NAMES, *_registered])}")


def _own_format(name: str, read: Callable[[Json], Any], recognises: Callable[[Json], bool]) -> Format:
    def convert(record: Json) -> list[Any]:
        try:
            result = read(record)
            return [] if result is None else [as_json(result)]
        except InputError:
            raise
        except Exception as error:  # A user's function can raise anything.
            raise InputError(f"the reader {name!r} failed with {excerpt(error, 200)}.") from error

    return Format((name,), recognises, convert)
