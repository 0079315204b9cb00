"""Judges that put their questions in one call."""

from collections import defaultdict
from collections.abc import Sequence

from kappaloop.core.errors import InputError
from kappaloop.core.judge import MODEL_DEFAULTS, Judge, Question, Settings
from kappaloop.judges.definitions import judge_order
from kappaloop.judges.unit_replies import replies_of

_COMBINED = {"redact", "max_tokens"}


def fuse(judges: Sequence[Judge]) -> list[Judge]:
    """Make each judge ask its question in one call with all the others on its model.

    Naming them in another order changes nothing. A judge that cannot share a prompt keeps its own call.
    """
    by_model = defaultdict(list)
    for judge in sorted(filter(_can_share, judges), key=lambda judge: judge_order(judge.name)):
        by_model[judge.model].append(judge)
    return [_beside(judge, by_model[judge.model]) if _can_share(judge) else judge for judge in judges]


def _can_share(judge: Judge) -> bool:
    # In a shared prompt, the other judges would see its expected answer.
    return replies_of(judge.rubric).can_be_fused and not judge.rubric.has_extras


def _beside(judge: Judge, fused_judges: Sequence[Judge]) -> Judge:
    if len(fused_judges) == 1:
        return judge
    if judge.settings.score_only:
        raise InputError("--score-only reads one token, which cannot answer several questions. Leave out --fused.")
    own = judge.settings.model_dump(exclude=_COMBINED)
    for other in fused_judges:
        if different := [name for name, value in own.items() if getattr(other.settings, name) != value]:
            raise InputError(
                f"{judge.name} and {other.name} differ in the setting `{different[0]}`, so --fused cannot ask them "
                "in one call. Give them the same, or sweep one of them apart."
            )
    settings = Settings(
        **own,
        redact=tuple(pattern for each in fused_judges for pattern in each.settings.redact),
        max_tokens=2 * max(each.settings.max_tokens for each in fused_judges),
    )
    questions = tuple(
        Question(name=each.name, rubric=each.rubric, template=each.template, lessons=each.lessons)
        for each in fused_judges
    )
    # They share one prompt, so they all wait for the plan.
    finder = next((each.plan_finder for each in fused_judges if each.plan_finder), None)
    defaults = tuple(name for name in MODEL_DEFAULTS if all(name in each.model_defaults for each in fused_judges))
    return judge.changed(settings=settings, fused=questions, plan_finder=finder, model_defaults=defaults)
