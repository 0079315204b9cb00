"""Reading a model's reply. Anything doubtful is refused, because a guess would become a score."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kappaloop.core.errors import excerpt
from kappaloop.core.rubric import Rubric
from kappaloop.core.verdict import CallVerdict, StepVerdict
from kappaloop.judges.reply_json import BadReplyError as BadReplyError
from kappaloop.judges.reply_json import objects_in

_LEADING_LABEL = re.compile(r"[\s*\"']*([^,.;!\n*\"']*)")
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
    steps: tuple[StepVerdict, ...] = ()
    decisive_step: int | None = None
    decisive_agent: str | None = None

    @property
    def decisions(self) -> tuple[object, ...]:
        """All that it decides, without the reasons."""
        marked: tuple[CallVerdict | StepVerdict, ...] = (*self.calls, *self.steps)
        return self.score, self.decisive_step, *(each.correct for each in marked)


def fused_schema(schemas: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    return object_schema(**schemas)


def winner_schema() -> dict[str, Any]:
    return object_schema(reason={"type": "string"}, winner={"type": "string", "enum": ["A", "B", "tie"]})


def rules_schema() -> dict[str, Any]:
    return object_schema(rules={"type": "array", "items": {"type": "string"}})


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
    return object_schema(plan={"type": "string"})


def read_quote(text: str) -> str:
    """The passage that a reply gives as a plan, which is empty if it says that there is none."""
    answer, objects = objects_in(text)
    for found in reversed(objects):
        if isinstance(quote := found.get("plan", 0), str | None):
            return quote or ""
    raise BadReplyError(f'no JSON object with "plan" in the reply {excerpt(answer)}')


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


def object_schema(**properties: object) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def whole_number(value: object) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,9}(\.0*)?", value.strip()):
        value = float(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) is int else None


def leading_label(text: str) -> str:
    """The words before the first punctuation, in lower case.

    So "No, it was not" is read as no, but "No fault" is not.
    """
    return _LEADING_LABEL.match(text)[1].strip().lower()  # type: ignore[index]


def level_in(value: object, rubric: Rubric) -> int:
    level = whole_number(value)
    if level is None and isinstance(value, str):
        level = rubric.level_named(leading_label(value))
    if level is None or level not in rubric.scale:
        raise BadReplyError(f"the score {excerpt(value)} is not one of {list(rubric.scale)}")
    return level
