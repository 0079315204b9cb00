"""Reading a model's reply. Anything doubtful is refused, because a guess would become a score."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kappaloop.core.errors import excerpt
from kappaloop.core.rubric import Rubric
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import CallVerdict
from kappaloop.judges.reply_json import BadReplyError as BadReplyError
from kappaloop.judges.reply_json import objects_in

_LEADING_LABEL = re.compile(r"[\s*\"']*([^,.;!\n*\"']*)")
_BOOLEANS = {"true": True, "yes": True, "correct": True, "false": False, "no": False, "incorrect": False}
_LEAST_ANSWER_MASS = 0.5
SLOTS = {"a": 1, "b": -1, "tie": 0}

TopLogprobs = Sequence[tuple[str, float]]


@dataclass(frozen=True, kw_only=True)
class ParsedReply:
    """The content of a usable reply."""

    score: float
    reason: str = ""
    cited_steps: tuple[int, ...] = ()
    calls: tuple[CallVerdict, ...] = ()


def reply_schema(rubric: Rubric, call_count: int | None) -> dict[str, Any]:
    """The JSON Schema of a reply. Models write keys in this order, so the reason comes first."""
    if rubric.unit == "call":
        entry = _object(call={"type": "integer"}, reason={"type": "string"}, correct={"type": "boolean"})
        bounds = {} if call_count is None else {"minItems": call_count, "maxItems": call_count}
        return _object(calls={"type": "array", "items": entry, **bounds})
    return _object(
        reason={"type": "string"},
        steps={"type": "array", "items": {"type": "integer"}},
        score={"type": "integer", "enum": list(rubric.scale)},
    )


def fused_schema(schemas: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    return _object(**schemas)


def winner_schema() -> dict[str, Any]:
    return _object(reason={"type": "string"}, winner={"type": "string", "enum": ["A", "B", "tie"]})


def rules_schema() -> dict[str, Any]:
    return _object(rules={"type": "array", "items": {"type": "string"}})


def read_rules(text: str) -> tuple[str, ...]:
    answer, objects = objects_in(text)
    listed: list[Any] = next(
        (found["rules"] for found in reversed(objects) if isinstance(found.get("rules"), list)), []
    )
    if rules := [
        rule.encode(errors="replace").decode().strip() for rule in listed if isinstance(rule, str) and rule.strip()
    ]:
        return tuple(dict.fromkeys(rules))
    raise BadReplyError(f"no rules in the reply {excerpt(answer)}")


def quote_schema() -> dict[str, Any]:
    return _object(plan={"type": "string"})


def read_quote(text: str) -> str:
    """The passage that a reply gives as a plan, which is empty if it says that there is none."""
    answer, objects = objects_in(text)
    for found in reversed(objects):
        if isinstance(quote := found.get("plan", 0), str | None):
            return quote or ""
    raise BadReplyError(f'no JSON object with "plan" in the reply {excerpt(answer)}')


def read_reply(
    text: str, rubric: Rubric, trace: Trace, *, under: str | None = None, calls: range | None = None
) -> ParsedReply:
    """Read a written verdict, or raise BadReplyError. In a fused reply it stands `under` the judge's name.

    `calls` are the numbers of the calls that were asked about, if not all were.
    """
    key = "calls" if rubric.unit == "call" else "score"
    asked = calls or range(1, len(trace.calls) + 1)
    answer, objects = objects_in(text)
    if under:
        objects = [found[under] for found in objects if isinstance(found.get(under), dict)]
        if not objects:
            raise BadReplyError(f'no JSON object under "{under}" in the reply {excerpt(answer)}')
    readings = [
        _read_calls(found[key], rubric, asked) if key == "calls" else _read_score(found, rubric, trace)
        for found in objects
        if key in found
    ]
    if len({(reading.score, *(call.correct for call in reading.calls)) for reading in readings}) > 1:
        raise BadReplyError("the reply gives several different verdicts")
    if readings:
        return readings[-1]
    # Prose is a verdict only when it is a bare level, or opens with one of two labels.
    if key == "score" and not objects and (len(rubric.levels) == 2 or len(answer.split()) == 1):
        return ParsedReply(score=_level(answer, rubric), reason=answer)
    raise BadReplyError(f'no JSON object with "{key}" in the reply {excerpt(answer)}')


def read_winner(text: str) -> ParsedReply:
    """Read which slot of a pair won, as a score from SLOTS, or raise BadReplyError."""
    answer, objects = objects_in(text)
    verdicts = [found for found in objects if "winner" in found] if objects else [{"winner": answer, "reason": answer}]
    slots = {SLOTS.get(str(found["winner"]).strip(" .*\"'").lower().removeprefix("run ")) for found in verdicts}
    slot = slots.pop() if len(slots) == 1 else None
    if slot is None:
        raise BadReplyError(f'no single "winner" of A, B or tie in the reply {excerpt(answer)}')
    return ParsedReply(score=slot, reason=str(verdicts[-1].get("reason") or ""))


def certain_answer(text: str, answers: Mapping[str, int]) -> TopLogprobs:
    """A written one-word answer, as probabilities. Raises BadReplyError if the reply says anything else."""
    word = objects_in(text)[0].strip(" \n.*\"'").lower()
    if word not in answers:
        raise BadReplyError(f"the reply {excerpt(text)} is not one of {', '.join(answers)}")
    return [(word, 0.0)]


def expected_level(top_logprobs: TopLogprobs, answers: Mapping[str, int]) -> float:
    """The mean level under the probabilities of the reply's first token."""
    chances = _chances(top_logprobs, answers)
    return round(sum(level * chance for level, chance in chances.items()) / sum(chances.values()), 6)


def likeliest_answer(top_logprobs: TopLogprobs, answers: Mapping[str, int]) -> int:
    """The value of the likeliest first token. Equally likely ones give the value nearest their middle."""
    chances = _chances(top_logprobs, answers)
    best = [value for value, chance in chances.items() if chance == max(chances.values())]
    return round(sum(best) / len(best))


def _chances(top_logprobs: TopLogprobs, answers: Mapping[str, int]) -> dict[int, float]:
    chances = defaultdict[int, float](float)
    for token, logprob in top_logprobs:
        if (value := answers.get(token.strip().lower())) is not None:
            chances[value] += math.exp(min(logprob, 0))
    if not (mass := sum(chances.values())) >= _LEAST_ANSWER_MASS:
        raise BadReplyError(f"only {mass:.0%} of the first token's probability is on {', '.join(answers)}")
    return chances


def reading_of_calls(calls: Sequence[CallVerdict]) -> ParsedReply:
    """Score a trace by its share of correct calls; in score-only mode, the expected share."""
    credit = sum(call.correct if call.probability is None else call.probability for call in calls)
    wrong = [f"Call {call.call}: {call.reason or 'incorrect.'}" for call in calls if not call.correct]
    reason = " ".join([f"{len(calls) - len(wrong)} of {len(calls)} calls are correct.", *wrong])
    return ParsedReply(score=credit / len(calls), reason=reason, calls=tuple(calls))


def _object(**properties: object) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _whole_number(value: object) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,9}(\.0*)?", value.strip()):
        value = float(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) is int else None


def _leading_label(text: str) -> str:
    """The words before the first punctuation, in lower case.

    So "No, it was not" is read as no, but "No fault" is not.
    """
    return _LEADING_LABEL.match(text)[1].strip().lower()  # type: ignore[index]


def _level(value: object, rubric: Rubric) -> int:
    level = _whole_number(value)
    if level is None and isinstance(value, str):
        level = rubric.level_named(_leading_label(value))
    if level is None or level not in rubric.scale:
        raise BadReplyError(f"the score {excerpt(value)} is not one of {list(rubric.scale)}")
    return level


def _read_score(found: Mapping[str, Any], rubric: Rubric, trace: Trace) -> ParsedReply:
    listed = found.get("steps")
    cited = [_whole_number(step) or 0 for step in listed] if isinstance(listed, list) else []
    # A judge that sees no steps cites those of the plan.
    last = len(trace.steps) if "steps" in rubric.sees else math.inf
    return ParsedReply(
        score=_level(found["score"], rubric),
        reason=str(found.get("reason") or ""),
        cited_steps=tuple(sorted({step for step in cited if 1 <= step <= last})),
    )


def _read_calls(entries: object, rubric: Rubric, asked: range) -> ParsedReply:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise BadReplyError(f'"calls" is not a list of verdicts: {excerpt(entries)}')
    by_number = {_whole_number(entry.get("call")): entry for entry in entries}
    if len(entries) != len(asked) or by_number.keys() != set(asked):
        given = excerpt([entry.get("call") for entry in entries])
        raise BadReplyError(
            f"expected one verdict for each call from {asked.start} to {asked.stop - 1}, got calls {given}"
        )
    calls = []
    for number in asked:
        correct = by_number[number].get("correct")
        if isinstance(correct, str):
            label = _leading_label(correct)
            level = rubric.level_named(label)
            correct = _BOOLEANS.get(label) if level is None else bool(level)
        if not isinstance(correct, bool):
            raise BadReplyError(f'"correct" is neither true nor false for call {number}')
        calls.append(CallVerdict(call=number, correct=correct, reason=str(by_number[number].get("reason") or "")))
    return reading_of_calls(calls)
