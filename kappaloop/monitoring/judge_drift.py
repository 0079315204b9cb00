"""Whether a judge still answers as it did in calibration, and still sees the same kind of runs."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import bdtr, kolmogorov, ndtr

from kappaloop.core.evidence import Evidence
from kappaloop.monitoring.series import TimeSpan

LEAST_ANCHORS = 20
USUAL_ANCHORS = 100
LEAST_TRAFFIC = 30
# Strict, because the same anchors are asked again every day.
_CHANGE_P = 0.001
_LEAST_SHIFT = 0.05
_MOST_ERRORS = 0.2
_TRAFFIC_P = 0.001
_LEAST_GAP = 0.25
_LEAST_GROWTH = 0.1
_FEWEST_FRESH = 60
_MOST_FRESH = 1000
_FEWEST_OF_A_CLASS = 10


class JudgeAnswer(NamedTuple):
    """A judge's score from 0 to 1, and whether it passes."""

    score: float
    passed: bool


class Anchor(NamedTuple):
    """A labelled trace, and what the judge said of it in calibration."""

    trace_id: str
    trace_hash: str
    label: bool
    answer: JudgeAnswer


class Shape(NamedTuple):
    """What a run looks like, whatever its quality."""

    length: int
    calls: int
    tools: tuple[str, ...]


class DriftFinding(NamedTuple):
    """The result of a check for a change in a judge or its traffic. `changed` is None where that is not settled."""

    changed: bool | None
    text: str


@dataclass(kw_only=True)
class Watch:
    """The monitor's record of one judge: the fixed traces that it is checked on, and its last check.

    `suspect` holds the times of runs that a changed judge scored. `sound_until` is just after the newest run that it
    had scored when it was last found unchanged.
    """

    KIND: ClassVar[str] = "watch"
    key: str
    basis: str
    size: int = USUAL_ANCHORS
    anchors: list[Anchor]
    shapes: list[Shape]
    checked_at: int | None = None
    sound_until: int | None = None
    outcome: DriftFinding | None = None
    suspect: list[TimeSpan] = field(default_factory=list)

    @property
    def has_changed(self) -> bool:
        return bool(self.outcome and self.outcome.changed)

    def record(self, outcome: DriftFinding, now: int, *, width: int, newest_scored: int | None = None) -> None:
        """Record a check's outcome and, if the judge has changed, the times in which its verdicts are suspect.

        Logs are swept late, so a change can touch runs from before the last check. If there was no earlier check, the
        suspicion goes back by `width`.
        """
        if outcome.changed is None:
            return
        if outcome.changed:
            start = now - width if self.checked_at is None else min(self.sound_until or now, self.checked_at, now)
            if self.suspect and self.suspect[-1][1] >= start:
                start = min(start, self.suspect.pop()[0])
            self.suspect.append((start, now))
        elif newest_scored is not None:
            self.sound_until = newest_scored + 1
        self.checked_at = now
        self.outcome = outcome


def compare_answers(anchors: Sequence[Anchor], answers: Sequence[JudgeAnswer | None]) -> DriftFinding:
    """Test whether a judge's new answers on the anchors differ from those that it gave in calibration.

    It uses paired sign tests. Sampling noise moves answers both ways, and a changed model moves them one way.
    """
    pairs = [(anchor, answer) for anchor, answer in zip(anchors, answers, strict=True) if answer]
    if len(pairs) < max(LEAST_ANCHORS, (1 - _MOST_ERRORS) * len(anchors)):
        return DriftFinding(None, f"Only {len(pairs)} of the {len(anchors)} labelled traces were scored again.")
    flips = np.array([answer.passed - anchor.answer.passed for anchor, answer in pairs])
    shifts = np.array([answer.score - anchor.answer.score for anchor, answer in pairs])
    was_right, is_right = np.array([[a.answer.passed == a.label, b.passed == a.label] for a, b in pairs]).T
    changed = (
        2 * min(_falls(flips), _falls(-flips)) < _CHANGE_P
        or (2 * min(_falls(shifts), _falls(-shifts)) < _CHANGE_P and abs(shifts.mean()) >= _LEAST_SHIFT)
        or _falls(1 * is_right - was_right) < _CHANGE_P
    )
    return DriftFinding(
        bool(changed),
        f"Of {len(pairs)} labelled traces asked again, {(flips < 0).sum()} turned to a fail and {(flips > 0).sum()} "
        f"to a pass. Scores moved by {shifts.mean():+.2f} of the scale. Agreement with the labels was "
        f"{was_right.mean():.0%}, and is {is_right.mean():.0%}.",
    )


def compare_traffic(known: Sequence[Shape], recent: Sequence[Shape]) -> DriftFinding:
    """Test whether recent runs differ from the calibration's in length, number of calls or tools used.

    It uses Kolmogorov and Smirnov's test on length and calls, and a test of each tool's share, with Bonferroni's
    correction.
    """
    if min(len(known), len(recent)) < LEAST_TRAFFIC:
        return DriftFinding(
            None, f"Comparing traffic takes {LEAST_TRAFFIC} runs a side; there are {len(known)} and {len(recent)}."
        )
    worth = len(known) * len(recent) / (len(known) + len(recent))
    gaps = []
    for name, index in (("characters", 0), ("tool calls", 1)):
        old, new = (np.sort([shape[index] for shape in side]) for side in (known, recent))
        both = np.concatenate([old, new])
        gap = np.abs(old.searchsorted(both, "right") / len(old) - new.searchsorted(both, "right") / len(new)).max()
        text = f"the mean run has {new.mean():,.1f} {name}, against {old.mean():,.1f}"
        # Runs that are all much alike would otherwise differ by one more word in a system prompt.
        matters = abs(new.mean() - old.mean()) >= _LEAST_GROWTH * old.mean()
        gaps.append((gap * matters, kolmogorov(gap * math.sqrt(worth)), text))
    before, after = (Counter(tool for shape in side for tool in shape.tools) for side in (known, recent))
    for tool in before | after:
        was = before[tool] / len(known)
        now = after[tool] / len(recent)
        share = (before[tool] + after[tool]) / (len(known) + len(recent))
        p_value = 2 * ndtr(-abs(now - was) / math.sqrt(max(share * (1 - share), 1e-12) / worth))
        gaps.append((abs(now - was), p_value, f"{now:.0%} of the runs call {tool[:60]!r}, against {was:.0%}"))
    found = [text for gap, p, text in sorted(gaps, reverse=True) if gap >= _LEAST_GAP and p * len(gaps) < _TRAFFIC_P]
    if found:
        return DriftFinding(True, f"Recent runs are unlike the calibration set: {'; '.join(found[:3])}.")
    return DriftFinding(False, f"{len(recent):,} recent runs are like the calibration set in length, calls and tools.")


def fresh_sample_size(evidence: Evidence, kappa_bar: float) -> int:
    """How many fresh labels would earn trust again, if the judge is as good as it was.

    An interval narrows with the square root of the number of labels.
    """
    kappa = evidence.kappa
    rarer = min(evidence.human_passes, evidence.human_fails)
    needed = float(evidence.n)
    if kappa.value is not None and kappa.low is not None and kappa.value > kappa_bar and rarer:
        needed *= max(((kappa.value - kappa.low) / (kappa.value - kappa_bar)) ** 2, _FEWEST_OF_A_CLASS / rarer)
    return min(max(10 * math.ceil(needed / 10), _FEWEST_FRESH), _MOST_FRESH)


def _falls(changes: np.ndarray) -> float:
    """The one-sided sign test's p-value for a fall: the chance of so few rises, if both are equally likely."""
    rises = int((changes > 0).sum())
    falls = int((changes < 0).sum())
    return float(bdtr(rises, rises + falls, 0.5)) if falls else 1.0
