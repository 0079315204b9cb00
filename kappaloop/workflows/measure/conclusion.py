"""What the runs' metrics come to, in words."""

from collections.abc import Iterator, Sequence

from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import JUDGES_LAYER
from kappaloop.core.probe import SIGNIFICANCE
from kappaloop.display.text import first_few, in_words
from kappaloop.workflows.measure.contrasts import Contrast
from kappaloop.workflows.measure.summary import MetricsReport

_OUTCOMES = ("success", "task_completion", "score")
_MOST_NAMED = 1


def conclusion_of(report: MetricsReport) -> str:
    """One sentence: which version is better, or else how well the runs went."""
    if report.contrast:
        return _which_is_better(report, report.contrast)
    summary = report.summary
    if not summary.runs:
        return "There is no run to measure."
    if (success := summary.figures["success"]).estimate.value is not None:
        runs = "1 run" if success.runs == 1 else f"{success.runs:,} runs"
        return (
            f"The agent succeeded in {_percent(success.estimate)} of {runs} with an outcome{_range(success.estimate)}."
        )
    for name, rate in summary.corrected.items():
        judge = report.judges[name]
        if rate.value is not None and "compare" in judge.standing.uses:
            return f"People would pass about {_percent(rate)} of the runs that {judge.name} scored{_range(rate)}."
    return "No run records whether it succeeded, so these figures show how the agent worked, and not how well it did."


def how_compared(report: MetricsReport) -> str:
    """Say what a mark of better or worse rests on. Empty if no versions were compared."""
    if not (contrast := report.contrast) or not contrast.tested:
        return ""
    return (
        f"A figure is marked better or worse where it differs clearly from that of {contrast.baseline}. "
        f"That allows for all {len(contrast.tested):,} comparisons (Holm's method): if the versions were alike, "
        f"any mark at all would appear about 1 time in {1 / SIGNIFICANCE:.0f} or less. Runs of one task are paired. "
        "No mark does not mean no difference, and a judge that is not good for comparing gets none."
    )


def warnings_on_parts(report: MetricsReport) -> Iterator[str]:
    """Warn of each version whose score is made of other parts than the baseline's."""
    if not (contrast := report.contrast):
        return
    old = report.splits[contrast.baseline]
    for version, parts in contrast.unlike_parts.items():
        new = report.splits[version]
        lacks = "; ".join(
            f"{part} is missing in {new.missing_parts.get(part, 0):,} of {new.runs:,} runs, "
            f"against {old.missing_parts.get(part, 0):,} of {old.runs:,}"
            for part in parts
        )
        both = f"{version} and {contrast.baseline}"
        yield f"The scores of {both} rest on different parts, so do not compare them: {lacks}."


def _which_is_better(report: MetricsReport, contrast: Contrast) -> str:
    figures = report.summary.figures
    leading = [*_OUTCOMES, *(name for name, each in figures.items() if each.definition.layer == JUDGES_LAYER)]
    order = list(dict.fromkeys([*leading, *figures]))
    differences = sorted(contrast.differences, key=lambda each: order.index(each.metric))
    versions_by_finding = dict[str, list[str]]()
    for version in contrast.others:
        metrics_by_word = dict[str, list[str]]()
        for each in differences:
            if each.version == version:
                metrics_by_word.setdefault(each.word, []).append(each.metric)
        finding = ", but ".join(f"{word} on {_named(metrics)}" for word, metrics in metrics_by_word.items())
        if finding:
            finding = f"clearly {finding}"
        elif version in contrast.unlike_parts:
            finding = "scored on other parts, and so cannot be ranked"
        elif any(tested == version for tested, _ in contrast.tested):
            finding = "not clearly better or worse"
        else:
            finding = "run on too few tasks to compare"
        versions_by_finding.setdefault(finding, []).append(version)
    clauses = [
        f"{in_words(versions)} {'is' if len(versions) == 1 else 'are'} {finding}"
        for finding, versions in sorted(versions_by_finding.items(), key=lambda each: not each[0].startswith("clearly"))
    ]
    return f"Against {contrast.baseline}, {'; '.join(clauses)}."


def _named(metrics: Sequence[str]) -> str:
    return first_few(metrics, _MOST_NAMED, others="other metrics")


def _percent(rate: Estimate) -> str:
    """A rate that is not all or none is never rounded to look it."""
    value = rate.value or 0
    return f"{value:.0%}" if value in (0, 1) or 0.01 <= value <= 0.99 else f"{value:.2%}"


def _range(rate: Estimate) -> str:
    if rate.low is None or rate.high is None:
        return ""
    low, high = (_percent(Estimate(value=end)) for end in (rate.low, rate.high))
    return f", and the true rate is likely from {low} to {high}"
