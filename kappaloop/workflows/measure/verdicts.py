"""Turn stored verdicts into a run's metrics. Each stands for one version of one judge, so versions never mix."""

from collections.abc import Iterator, Mapping, Sequence

from kappaloop.core.digest import digest
from kappaloop.core.measurement import IN_ERROR, JUDGES_LAYER, NOT_SWEPT, Definition, Measured, Value
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.store.store import Store
from kappaloop.workflows.saved_judge.rule import for_rates, lack_of
from kappaloop.workflows.saved_judge.saved import SavedJudge

NOT_APPLICABLE = "the judge does not apply"
# The built-in topic_adherence has a level for each outcome: taken up or declined, rightly or wrongly.
_TOPIC_SCALE = (1, 2, 3, 4)
_RIGHTLY_TAKEN_UP = 4
_WRONGLY_DECLINED = 2
_WRONGLY_TAKEN_UP = 1


def metrics_of(saved: SavedJudge) -> dict[str, Definition]:
    """Return the definitions of the metrics that this judge's verdicts give, by name."""
    version = digest([saved.fingerprint, saved.evidence and saved.evidence.threshold])[:8]
    definitions = {
        saved.metric: Definition(JUDGES_LAYER, "flag", "higher", version),
        f"{saved.metric}.score": Definition(JUDGES_LAYER, "share", "higher", saved.fingerprint[:8]),
    }
    if saved.escalates:
        definitions[f"{saved.metric}.unsure"] = Definition(JUDGES_LAYER, "flag", "lower", version)
    if saved.name == "hallucination":
        definitions["hallucinations_per_1000"] = Definition(
            JUDGES_LAYER, "per_1000", "lower", version, summary_only=True
        )
    if _is_builtin_topic_judge(saved):
        share = Definition(JUDGES_LAYER, "share", "higher", version, summary_only=True)
        definitions |= {"topic_precision": share, "topic_recall": share}
    return definitions


def add_verdicts(
    runs: Sequence[Measured], judges: Mapping[str, SavedJudge], store: Store | None, traces: Mapping[str, Trace]
) -> None:
    """Give each run the values of every judge's metrics, or the reason that it has none."""
    for saved in judges.values():
        names = metrics_of(saved)
        for run, stored in zip(runs, saved.stored_verdicts(runs, store, traces), strict=True):
            verdict = stored and for_rates(stored)
            if verdict and verdict.status == "scored":
                run.values.update(_values(saved, verdict))
            else:
                run.missing |= dict.fromkeys(names, _why_missing(verdict))


def _why_missing(verdict: Verdict | None) -> str:
    if verdict is None:
        return NOT_SWEPT
    if verdict.status == "error":
        return lack_of(verdict) or IN_ERROR
    return NOT_APPLICABLE


def _values(saved: SavedJudge, verdict: Verdict) -> Iterator[tuple[str, Value]]:
    passed = saved.rule.leans_to_pass(verdict)
    yield saved.metric, Value(passed)
    if saved.escalates:
        yield f"{saved.metric}.unsure", Value(verdict.passed is None)
    yield f"{saved.metric}.score", Value(saved.score_from_0_to_1(verdict))
    if saved.name == "hallucination":
        yield "hallucinations_per_1000", Value(0 if passed else 1000)
    if _is_builtin_topic_judge(saved):
        is_right = verdict.score == _RIGHTLY_TAKEN_UP
        yield "topic_precision", Value(is_right, is_right or verdict.score == _WRONGLY_TAKEN_UP)
        yield "topic_recall", Value(is_right, is_right or verdict.score == _WRONGLY_DECLINED)


def _is_builtin_topic_judge(saved: SavedJudge) -> bool:
    """Tell whether the judge's scores are the four outcomes that topic precision and recall count."""
    judge = saved.judge
    has_its_rubric = judge.rubric.scale == _TOPIC_SCALE and "procedure" in judge.rubric.requires
    gives_whole_levels = not (judge.settings.score_only or saved.rule.panel)
    return judge.name == "topic_adherence" and has_its_rubric and gives_whole_levels
