"""Finding the JSON in a model's reply. Only the text of a reason is ever repaired, so no repair can change a score."""

import json
import re
from typing import Any

from kappaloop.core.errors import excerpt

_END_OF_THINKING = re.compile(r"</think(?:ing)?>", re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
_VERDICT_KEY = re.compile(r'"(?:score|correct|winner|calls?|wrong|step|decisive)\\?"\s*:')
_REASON_START = re.compile(r'"reason"\s*:\s*"')
_REASON_END = re.compile(
    r'"(?=\s*,\s*"(?:steps?|score|correct|winner|call|wrong|decisive)"\s*:|\s*\}\s*(?:[\]}]|,\s*[{"]|$))'
)
_ESCAPE_OR_QUOTE = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})|["\\]')


class BadReplyError(Exception):
    """The reply holds no usable verdict."""


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is given twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, strict=False)


def objects_in(text: str) -> tuple[str, list[dict[str, Any]]]:
    """The reply without its thinking, and the top-level JSON objects in it."""
    # Tried first, since a reason may quote a thinking tag from the trace.
    if (whole := _whole_object(text.strip())) is not None:
        return text, [whole]
    answer = _END_OF_THINKING.split(text)[-1].strip()
    if "<think" in answer.lower():
        raise BadReplyError("the reply ends inside its thinking")
    if (objects := _objects(answer)) is not None:
        return answer, objects
    start = _OBJECT_START.search(answer)
    end = answer.rfind("}") + 1
    if start and not _VERDICT_KEY.search(answer, end):
        repaired = _whole_object(_with_reasons_escaped(answer[start.start() : end]))
        if repaired is not None:
            return answer, [repaired]
    raise BadReplyError(f"broken JSON in the reply {excerpt(answer)}")


def _whole_object(text: str) -> dict[str, Any] | None:
    try:
        return whole if isinstance(whole := _DECODER.decode(text), dict) else None
    except (ValueError, RecursionError):
        return None


def _objects(answer: str) -> list[dict[str, Any]] | None:
    """None if one is broken. Looking further could then find a score that the broken object merely quotes."""
    objects = []
    position = 0
    while start := _OBJECT_START.search(answer, position):
        try:
            found, position = _DECODER.raw_decode(answer, start.start())
        except (ValueError, RecursionError):
            return None
        objects.append(found)
    # A stray quotation mark can close an object early, with the real verdict still to come.
    return None if objects and _VERDICT_KEY.search(answer, position) else objects


def _with_reasons_escaped(text: str) -> str:
    """The text with the stray quotation marks and backslashes of each reason escaped. Empty if that is not safe."""
    pieces = []
    done = 0
    while (start := _REASON_START.search(text, done)) and (end := _REASON_END.search(text, start.end())):
        reason = text[start.end() : end.start()]
        if _VERDICT_KEY.search(reason):
            return ""
        escaped = _ESCAPE_OR_QUOTE.sub(lambda found: found[0] if len(found[0]) > 1 else f"\\{found[0]}", reason)
        pieces += [text[done : start.end()], escaped]
        done = end.start()
    return "".join([*pieces, text[done:]])
