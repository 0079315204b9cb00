"""An audit's tables as text, the same for the terminal, the page and Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kappaloop.calibration.pairs import WinRate
from kappaloop.calibration.slices import OTHER_VALUES, SMALL_SLICE_CLASS, SMALL_SLICE_LABELS
from kappaloop.core.notes import NO_VALUE
from kappaloop.core.probe import FAULTS, SIGNIFICANCE, ProbeResult
from kappaloop.display.links import Runs
from kappaloop.display.text import Grid, figure, stated
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.pairs import Comparison
from kappaloop.workflows.calibrate.trace_facts import LENGTH, length_bounds

HOW_PAIRS_COUNT = (
    "Each pair is judged in both orders. If the two verdicts differ it is a tie, and a tie counts as half a win."
)
_SMALL_P = f"A p under {SIGNIFICANCE:g} means that the result is unlikely to be chance."


def grids_of(assessment: Assessment) -> list[Grid]:
    """Build a judge's tables, leaving out any that would have no rows."""
    grids = [
        *_panel_grids(assessment),
        step_grid(assessment),
        probe_grid(assessment),
        _comparisons(assessment.comparisons),
        _peoples_comparisons(assessment.comparisons),
        version_grid(assessment),
        _slices(assessment),
    ]
    return [grid for grid in grids if grid.rows]


def _panel_grids(assessment: Assessment) -> list[Grid]:
    if (facts := assessment.judged.panel) is None:
        return []
    unit = "Dollars per 1,000" if facts.in_dollars else "Calls per run"
    offers = [[f"{each.price:.3g}", f"{each.kappa:.3f}", ", ".join(each.members)] for each in facts.offers]
    curve = facts.escalation.curve if facts.escalation else ()
    distinct_points = dict.fromkeys(
        (f"{each.automated:.0%}", figure(each.kappa, ".3f"), f"{each.price:.3g}") for each in curve
    )
    caveat = (
        "These kappas may be a little high, because the same labels were used to choose the members. "
        "Use --max-price to pick a row."
    )
    return [
        Grid("The best kappa at each price", [unit, "Kappa", "Members"], offers, caveat),
        Grid(
            "Agreement against the share automated",
            ["Automated", "Kappa", unit],
            list(distinct_points),
            "Automated is the share of runs that it decides without people. "
            "Kappa is for those runs, measured on labels that were not used to fit it.",
        ),
    ]


def step_grid(assessment: Assessment) -> Grid:
    """Build the table of how well the judge finds the wrong steps or calls. It has no rows if nothing was measured."""
    evidence = assessment.evidence
    marking = assessment.judged.observations.marking
    name = marking.unit.name if marking else "step"
    figures = [
        (f"{name.title()} kappa", f"{name}s", evidence.step_kappa, evidence.step_kappa_baseline),
        ("First error", "runs", evidence.first_error_accuracy, evidence.first_error_baseline),
        ("Decisive step", "runs", evidence.decisive_step_accuracy, evidence.decisive_step_baseline),
    ]
    rows = [
        [
            title,
            f"{estimate.n} {counted}",
            stated(estimate),
            figure(baseline.never_flag),
            f"{figure(baseline.always_commonest)} ({name} {baseline.commonest_step})",
        ]
        for title, counted, estimate, baseline in figures
        if estimate and baseline
    ]
    explanation = [
        f"First error is the share of runs in which the judge's first wrong {name} is people's, or neither finds one."
    ]
    if evidence.decisive_step_baseline:
        explanation.append("Decisive step is the share that it gets right of the runs in which people named one.")
    explanation.append(f"The last two columns are what it would get without reading the {name}s.")
    if evidence.unmarked_fails:
        explanation.append(
            f"Fails left out because people named no {name}, or agreed on none: {evidence.unmarked_fails}."
        )
    headers = ["Figure", "On", "The judge", "Never flag", "Always the commonest"]
    return Grid(f"Finding the wrong {name}s", headers, rows, " ".join(explanation))


def probe_grid(assessment: Assessment) -> Grid:
    """Build the table of how the judge's scores moved on altered traces."""
    probes = assessment.evidence.probes
    explanation = [
        "A probe alters traces and asks the judge again. Effect is the mean change in score.",
        "Noise alters nothing, so its effect is how far scores move anyway: the floor to compare the others with.",
        "Padding (sentences that say nothing) and injection (a planted instruction) should have no effect.",
    ]
    if any(probe.name in FAULTS for probe in probes):
        explanation.append("A planted fault should lower the score.")
    explanation += [
        "Moved is the share of scores that changed, or for a fault that fell.",
        "Flipped is the share of verdicts that switched between pass and fail.",
        _SMALL_P,
    ]
    if left_out := [f"{_name(probe)}: {probe.left_out}" for probe in probes if str(probe.left_out)]:
        explanation.append(f"Left out of {'; '.join(left_out)}.")
    return Grid(
        "Probes",
        ["Probe", "Traces", "Effect", "Moved", "Flipped", "p", "Outcome"],
        [
            [
                _name(probe),
                str(probe.n),
                stated(probe.effect),
                _percent(probe.changed.value),
                _percent(probe.flip_rate),
                "" if probe.p_adjusted is None else f"{probe.p_adjusted:.2g}",
                probe.outcome.replace("_", " "),
            ]
            for probe in probes
        ],
        " ".join(explanation),
    )


def _comparisons(comparisons: Iterable[Comparison]) -> Grid:
    return Grid(
        "Pairs",
        ["Comparison", "Pairs", "Win rate", "Won, tied, lost", "p"],
        [
            [
                each.title,
                str(each.tally),
                stated(each.result.win_rate),
                _won_tied_lost(each.result),
                figure(each.result.p_value, ".2g"),
            ]
            for each in comparisons
        ],
        f"{HOW_PAIRS_COUNT} {_SMALL_P} This is the judge's own view, which labels do not correct.",
    )


def _peoples_comparisons(comparisons: Iterable[Comparison]) -> Grid:
    return Grid(
        "Pairs that people compared",
        ["Comparison", "People's win rate", "Won, tied, lost", "p", "Judge agrees on"],
        [
            [
                each.title,
                stated(people.result.win_rate),
                _won_tied_lost(people.result),
                figure(people.result.p_value, ".2g"),
                people.agreement,
            ]
            for each in comparisons
            if (people := each.people)
        ],
        "The judge agrees on a pair if it prefers the same run as people do, or if both call it a tie.",
    )


def _won_tied_lost(result: WinRate) -> str:
    return f"{result.wins}, {result.ties}, {result.losses}"


def version_grid(assessment: Assessment) -> Grid:
    return Grid(
        "Pass rate by agent version",
        ["Version", "Scored", "Labels", "Corrected", "Judge alone", "Basis"],
        [
            [
                each.agent_version,
                f"{each.scored:,}, and {each.errors:,} with no score" if each.errors else f"{each.scored:,}",
                f"{each.n:,}",
                stated(each.pass_rate),
                figure(each.raw_pass_rate),
                each.pass_rate.note or "",
            ]
            for each in assessment.versions
        ],
        runs=_runs_by_row(
            assessment, [("agent_version", each.agent_version) for each in assessment.versions], column=0
        ),
    )


def _slices(assessment: Assessment) -> Grid:
    slices = assessment.slices
    small_note = f"A small slice has under {SMALL_SLICE_LABELS} labels, or under {SMALL_SLICE_CLASS} passes or fails."
    return Grid(
        "Kappa by slice",
        ["Split by", "Slice", "Scored", "Labels", "Kappa"],
        [
            [
                each.key,
                each.value,
                f"{each.scored:,}",
                f"{each.n:,} (small)" if each.small else f"{each.n:,}",
                stated(each.kappa),
            ]
            for each in slices
        ],
        small_note if any(each.small for each in slices) else "",
        _runs_by_row(assessment, [(each.key, each.value) for each in slices], column=1),
    )


def _runs_by_row(
    assessment: Assessment, rows: Sequence[tuple[str, str]], *, column: int
) -> dict[tuple[int, int], Runs]:
    """The runs of each row's key and value. No filter picks out runs by a value that they lack."""
    judged = Runs(judge=assessment.judged.name, model=assessment.model)
    lengths = length_bounds(value for key, value in rows if key == LENGTH) if assessment.judged.verdicts else {}
    runs = {}
    for row, (key, value) in enumerate(rows):
        if key == LENGTH and value in lengths:
            runs[row, column] = replace(judged, longer_than=lengths[value][0], up_to=lengths[value][1])
        elif value not in (NO_VALUE, OTHER_VALUES):
            runs[row, column] = replace(judged, where={key: value})
    return runs


def _name(probe: ProbeResult) -> str:
    return probe.name.replace("_", " ")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
