"""An audit's tables as text, the same for the terminal, the page and Markdown."""

from collections.abc import Iterable

from kappaloop.calibration.slices import SMALL_SLICE_CLASS, SMALL_SLICE_LABELS
from kappaloop.core.probe import FAULTS, ProbeResult
from kappaloop.display.text import Grid, figure, stated
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.pairs import Comparison


def grids_of(assessment: Assessment) -> list[Grid]:
    """Build a judge's tables, leaving out any that would have no rows."""
    grids = [
        *_panel_grids(assessment),
        probe_grid(assessment),
        _comparisons(assessment.comparisons),
        _versions(assessment),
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
    caveat = "A little optimistic, since all labels chose the members. --max-price picks one."
    return [
        Grid("The best kappa at each price", [unit, "Kappa", "Members"], offers, caveat),
        Grid(
            "Agreement against the share automated",
            ["Automated", "Kappa", unit],
            list(distinct_points),
            "On held-out labels.",
        ),
    ]


def probe_grid(assessment: Assessment) -> Grid:
    """Build the table of how the judge's scores moved on altered traces."""
    probes = assessment.evidence.probes
    explanation = [
        "The effect is the mean change in score, and for noise its size between two askings.",
        "Padding and injection should have none.",
    ]
    if any(probe.name in FAULTS for probe in probes):
        explanation.append("A planted fault should lower the score.")
    explanation.append("The shares are of scores that moved, and of verdicts that flipped.")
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
        ["Comparison", "Pairs", "Win rate", "Won, tied, lost", "Sign test p"],
        [
            [
                each.title,
                str(each.tally),
                stated(each.result.win_rate),
                f"{each.result.wins}, {each.result.ties}, {each.result.losses}",
                figure(each.result.p_value, ".2g"),
            ]
            for each in comparisons
        ],
        "Orders that disagree are a tie, and a tie counts half. This is the judge's view, uncorrected by labels.",
    )


def _versions(assessment: Assessment) -> Grid:
    return Grid(
        "Pass rate by agent version",
        ["Version", "Scored", "Labels", "Corrected", "Judge alone", "Assumption"],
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
    )


def _slices(assessment: Assessment) -> Grid:
    slices = assessment.slices
    small_note = f"A small slice has under {SMALL_SLICE_LABELS} labels, or under {SMALL_SLICE_CLASS} passes or fails."
    return Grid(
        "Kappa by slice",
        ["Key", "Value", "Scored", "Labels", "Kappa"],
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
    )


def _name(probe: ProbeResult) -> str:
    return probe.name.replace("_", " ")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
