"""For each unit: the prompts that a run takes, the schema of a reply, and how replies become one reading."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kappaloop.core.errors import excerpt
from kappaloop.core.judge import Judge
from kappaloop.core.rubric import Rubric
from kappaloop.core.trace import Trace
from kappaloop.core.units import CALLS, STEPS, UnitName
from kappaloop.core.verdict import CallVerdict, StepVerdict
from kappaloop.judges.replies import BadReplyError, ParsedReply, leading_label, level_in, object_schema, whole_number
from kappaloop.judges.reply_json import objects_in
from kappaloop.prompts.shortening import Focus
from kappaloop.prompts.transcript import Transcript, step_lengths

# What one prompt asks about: the whole trace, one call, or the calls or steps with these numbers.
Part = int | range | None

# A reply about more than this is long enough to be cut off, and to lose count. One about steps lists only the wrong.
CALLS_PER_PROMPT = 40
STEPS_PER_PROMPT = 60
# The lengths that the prompts ask for: a few sentences on a trace, or one on each call or wrong step.
_TOKENS_PER_REASON = 120
_TOKENS_PER_ENTRY = 45
_MOST_TOKENS_PER_ENTRY = 80
_STEPS_PER_WRONG_ONE = 4
_BOOLEANS = {"true": True, "yes": True, "correct": True, "false": False, "no": False, "incorrect": False}
_TEXT = {"type": "string"}
_NUMBER = {"type": "integer"}


class UnitReplies:
    """A question about the whole run. `key` marks the JSON object in a reply that holds the verdict."""

    key = "score"
    can_be_fused = True
    can_be_score_only = True

    def parts(self, judge: Judge, trace: Trace) -> list[Part]:
        """What each prompt asks about."""
        return [None]

    def narrowed(self, trace: Trace, part: range | None, max_chars: int) -> list[range | None]:
        """What to ask about in place of a part that overflowed the model's window."""
        return [part]

    def focus(self, part: range) -> Focus:
        """What a transcript keeps whole for a prompt about this part."""
        return Focus(calls=part)

    def schema(self, rubric: Rubric, count: int | None) -> dict[str, Any]:
        """The JSON Schema of a reply, bounded to `count` entries. Models write keys in order, so reasons come first."""
        score = {"type": "integer", "enum": list(rubric.scale)}
        return object_schema(reason=_TEXT, steps={"type": "array", "items": _NUMBER}, score=score)

    def read(self, found: Mapping[str, Any], rubric: Rubric, trace: Trace, part: range | None) -> ParsedReply:
        listed = found.get("steps")
        cited = [whole_number(step) or 0 for step in listed] if isinstance(listed, list) else []
        # A judge that sees no steps cites those of the plan.
        last = len(trace.steps) if "steps" in rubric.sees else math.inf
        return ParsedReply(
            score=level_in(found["score"], rubric),
            reason=_reason_in(found),
            cited_steps=tuple(sorted({step for step in cited if 1 <= step <= last})),
        )

    def joined(self, readings: Sequence[ParsedReply]) -> ParsedReply:
        """The reading of a run, from those of its parts in order."""
        (only,) = readings
        return only

    def usual_tokens(self, trace: Trace, prompts: int) -> int:
        """What the replies about a run can be expected to take together."""
        return _TOKENS_PER_REASON

    def most_tokens(self, trace: Trace, part: Part) -> int:
        """The room that a reply's list of calls or steps may need."""
        return 0


class _CallReplies(UnitReplies):
    key = "calls"

    def parts(self, judge: Judge, trace: Trace) -> list[Part]:
        numbers = range(1, len(trace.calls) + 1)
        if judge.settings.score_only and numbers:
            return list(numbers)
        if len(numbers) <= CALLS_PER_PROMPT or judge.prompt_format == 1 or judge.fused:
            return [None]
        return [numbers[start : start + CALLS_PER_PROMPT] for start in range(0, len(numbers), CALLS_PER_PROMPT)]

    def schema(self, rubric: Rubric, count: int | None) -> dict[str, Any]:
        entry = object_schema(call=_NUMBER, reason=_TEXT, correct={"type": "boolean"})
        bounds = {} if count is None else {"minItems": count, "maxItems": count}
        return object_schema(calls={"type": "array", "items": entry, **bounds})

    def read(self, found: Mapping[str, Any], rubric: Rubric, trace: Trace, part: range | None) -> ParsedReply:
        entries = _entries_under("calls", found)
        asked = part or range(1, len(trace.calls) + 1)
        by_number = {whole_number(entry.get("call")): entry for entry in entries}
        if len(entries) != len(asked) or by_number.keys() != set(asked):
            given = excerpt([entry.get("call") for entry in entries])
            raise BadReplyError(
                f"expected one verdict for each call from {asked.start} to {asked.stop - 1}, got calls {given}"
            )
        calls = []
        for number in asked:
            correct = by_number[number].get("correct")
            if isinstance(correct, str):
                label = leading_label(correct)
                level = rubric.level_named(label)
                correct = _BOOLEANS.get(label) if level is None else bool(level)
            if not isinstance(correct, bool):
                raise BadReplyError(f'"correct" is neither true nor false for call {number}')
            calls.append(CallVerdict(call=number, correct=correct, reason=_reason_in(by_number[number])))
        return reading_of_calls(calls)

    def joined(self, readings: Sequence[ParsedReply]) -> ParsedReply:
        return reading_of_calls([call for reading in readings for call in reading.calls])

    def usual_tokens(self, trace: Trace, prompts: int) -> int:
        return _TOKENS_PER_ENTRY * len(trace.calls)

    def most_tokens(self, trace: Trace, part: Part) -> int:
        return _MOST_TOKENS_PER_ENTRY * len(part if isinstance(part, range) else trace.calls)


class _StepReplies(UnitReplies):
    """Every prompt has a part, even if that is all the steps, so that shortening never drops a step that is judged."""

    key = "wrong"
    can_be_fused = False  # A fused prompt has no parts.
    can_be_score_only = False

    def parts(self, judge: Judge, trace: Trace) -> list[Part]:
        limit = judge.settings.max_trace_chars
        whole = Transcript(trace, judge.rubric.sees, max_chars=2**62, metadata=judge.rubric.metadata)
        return list(_step_parts(trace, range(1, len(trace.steps) + 1), None if whole.length <= limit else limit))

    def narrowed(self, trace: Trace, part: range | None, max_chars: int) -> list[range | None]:
        return list(_step_parts(trace, part, max_chars)) if part else [part]

    def focus(self, part: range) -> Focus:
        return Focus(steps=part)

    def schema(self, rubric: Rubric, count: int | None) -> dict[str, Any]:
        bounds = {} if count is None else {"maxItems": count}
        wrong = {"type": "array", "items": object_schema(step=_NUMBER, reason=_TEXT), **bounds}
        return object_schema(reason=_TEXT, wrong=wrong, decisive={"anyOf": [_NUMBER, {"type": "null"}]})

    def read(self, found: Mapping[str, Any], rubric: Rubric, trace: Trace, part: range | None) -> ParsedReply:
        reasons: dict[int, list[str]] = {}
        for entry in _entries_under("wrong", found):
            reasons.setdefault(_agents_step(entry.get("step"), trace), []).append(_reason_in(entry))
        asked = [number for number in STEPS.markable(trace) if part is None or number in part]
        decisive = None if found.get("decisive") is None else _agents_step(found["decisive"], trace)
        if decisive in asked and decisive not in reasons:
            raise BadReplyError(f'step {decisive} is called decisive, and is not under "wrong"')
        steps = tuple(
            StepVerdict(
                step=number,
                correct=number not in reasons,
                reason=" ".join(dict.fromkeys(reasons.get(number, ()))),
                agent=trace.steps[number - 1].agent,
            )
            for number in asked
        )
        return ParsedReply(
            score=STEPS.score(step.correct for step in steps),
            reason=_reason_in(found),
            steps=steps,
            decisive_step=decisive if decisive in asked else None,
        )

    def joined(self, readings: Sequence[ParsedReply]) -> ParsedReply:
        """The decisive step is the earliest that a part names, since a run that is lost cannot be lost again."""
        steps = tuple(step for reading in readings for step in reading.steps)
        wrong = [step for step in steps if not step.correct]
        decisive = next((reading.decisive_step for reading in readings if reading.decisive_step), None)
        # What a part without a fault says of the run would contradict the verdict.
        overall = [reading.reason for reading in readings if not (wrong and reading.score)]
        listed = [
            f"{STEPS.title(each.step)}{' (decisive)' if each.step == decisive else ''}: {each.reason or 'incorrect.'}"
            for each in wrong
        ]
        return ParsedReply(
            score=STEPS.score(step.correct for step in steps),
            reason=" ".join([*dict.fromkeys(filter(None, overall)), *listed]),
            cited_steps=tuple(step.step for step in wrong),
            steps=steps,
            decisive_step=decisive,
            decisive_agent=next((step.agent for step in wrong if step.step == decisive), None),
        )

    def usual_tokens(self, trace: Trace, prompts: int) -> int:
        return _TOKENS_PER_REASON * prompts + _TOKENS_PER_ENTRY * len(STEPS.markable(trace)) // _STEPS_PER_WRONG_ONE

    def most_tokens(self, trace: Trace, part: Part) -> int:
        asked = [number for number in STEPS.markable(trace) if isinstance(part, range) and number in part]
        return _MOST_TOKENS_PER_ENTRY * len(asked)


_REPLIES: Mapping[UnitName, UnitReplies] = {"trace": UnitReplies(), "call": _CallReplies(), "step": _StepReplies()}


def replies_of(rubric: Rubric) -> UnitReplies:
    return _REPLIES[rubric.unit]


def read_reply(
    text: str, rubric: Rubric, trace: Trace, *, under: str | None = None, part: range | None = None
) -> ParsedReply:
    """Read a written verdict, or raise BadReplyError. In a fused reply it stands `under` the judge's name."""
    replies = replies_of(rubric)
    answer, objects = objects_in(text)
    if under:
        objects = [found[under] for found in objects if isinstance(found.get(under), dict)]
        if not objects:
            raise BadReplyError(f'no JSON object under "{under}" in the reply {excerpt(answer)}')
    readings = [replies.read(found, rubric, trace, part) for found in objects if replies.key in found]
    if len({reading.decisions for reading in readings}) > 1:
        raise BadReplyError("the reply gives several different verdicts")
    if readings:
        return readings[-1]
    # Prose is a verdict only when it is a bare level, or opens with one of two labels.
    if not (rubric.judged.is_marked or objects) and (len(rubric.levels) == 2 or len(answer.split()) == 1):
        return ParsedReply(score=level_in(answer, rubric), reason=answer)
    raise BadReplyError(f'no JSON object with "{replies.key}" in the reply {excerpt(answer)}')


def reading_of_calls(calls: Sequence[CallVerdict]) -> ParsedReply:
    wrong = [f"{CALLS.title(call.call)}: {call.reason or 'incorrect.'}" for call in calls if not call.correct]
    reason = " ".join([f"{len(calls) - len(wrong)} of {len(calls)} calls are correct.", *wrong])
    chances = [call.correct if call.probability is None else call.probability for call in calls]
    return ParsedReply(score=CALLS.score(chances), reason=reason, calls=tuple(calls))


def _step_parts(trace: Trace, within: range, max_chars: int | None) -> list[range]:
    """Cut these steps into stretches that each start and end with one of the agent's.

    A stretch takes up to half of `max_chars`, which leaves the rest to what came before and after it.
    """
    lengths = step_lengths(trace)
    parts: list[list[int]] = []
    for number in filter(within.__contains__, STEPS.markable(trace)):
        has_room = parts and len(parts[-1]) < STEPS_PER_PROMPT
        if has_room and (max_chars is None or sum(lengths[parts[-1][0] - 1 : number]) <= max_chars // 2):
            parts[-1].append(number)
        else:
            parts.append([number])
    return [range(part[0], part[-1] + 1) for part in parts] or [within]


def _entries_under(key: str, found: Mapping[str, Any]) -> list[dict[str, Any]]:
    entries = found[key]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise BadReplyError(f'"{key}" is not a list of verdicts: {excerpt(entries)}')
    return entries


def _agents_step(value: object, trace: Trace) -> int:
    number = whole_number(value)
    if number is None or not 1 <= number <= len(trace.steps):
        raise BadReplyError(f"the reply names step {excerpt(value)}, and the run has steps 1 to {len(trace.steps)}")
    if (role := trace.steps[number - 1].role) != "assistant":
        raise BadReplyError(f"the reply names step {number}, which is the {role}'s and not the agent's")
    return number


def _reason_in(found: Mapping[str, Any]) -> str:
    return str(found.get("reason") or "")
