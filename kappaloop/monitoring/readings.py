"""What a rule or an objective makes of a window of runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kappaloop.core.period import DAY, length_text, time_text, window_start
from kappaloop.monitoring.drift import LEAST_BASELINE, Baseline, Detector
from kappaloop.monitoring.incidents import Course, State, WindowReading
from kappaloop.monitoring.rules import Objective, Rule
from kappaloop.monitoring.series import Series, TimeSpan

_EXAMPLES = 3
_MOST_ERRORS = 0.2
_TREND_PARTS = 30
# After a pause, older windows are let go: an alert about them would be no news.
_CATCH_UP = 7 * DAY


def unread_windows(rule: Rule, state: State, now: int, since: int | None = None) -> range:
    """The starts of the whole windows that are left to read. A new rule reads back to yesterday, or to `since`."""
    end = window_start(now, rule.window)
    width = rule.window
    if state.read_until is None:
        start = min(window_start(now, DAY) - DAY, end - rule.needed * width) if since is None else since
        return range(window_start(start, width), end, width)
    start = max(state.read_until, end - max(_CATCH_UP, rule.needed * width))
    return range(window_start(start + width - 1, width), end, width)


def look_back(rule: Rule) -> int:
    """How much history before a window its reading needs."""
    return max(rule.baseline + rule.needed * rule.window, rule.trend or 0) if rule.type == "drift" else 0


def read_window(rule: Rule, course: Course, series: Series, start: int, suspect: Sequence[TimeSpan]) -> WindowReading:
    """Apply a rule to the window that begins at `start`.

    `suspect` holds the times of the runs that a changed judge scored.
    """
    window = series.between(start, end := start + rule.window)
    blank = WindowReading(start, end, None, "")
    when = f"{'On' if rule.window == DAY else f'In the {length_text(rule.window)} from'} {time_text(start)} UTC"
    if any(first < end and start < last for first, last in suspect):
        return blank._replace(text=f"{when}, the judge had changed, so its verdicts say nothing of the agent.")
    counted = _counted(rule, window, blank, when) if rule.type == "count" else None
    if counted and (counted.is_breach or rule.absent or not rule.metric):
        return counted
    if window.errors > _MOST_ERRORS * (window.errors + len(window.numbers)):
        return blank._replace(text=f"{when}, {rule.metric} is an error in {window.errors:,} runs.", is_broken=True)
    if why := window.why_unmeasured:
        return blank._replace(text=f"{when}, no run has {rule.metric}: {why}.", is_broken=True)
    if counted:
        return counted
    count = len(window.units) if rule.type == "drift" else sum(each.value is not None for each in window.points)
    if count < rule.min_runs or (value := window.value) is None:
        return blank._replace(text=f"{when}, {count} runs have {rule.metric}, and the rule takes {rule.min_runs}.")
    blank = blank._replace(examples=window.worst(_EXAMPLES))
    if rule.type == "drift":
        return _drifted(rule, course, series.without([*suspect, *course.troubled]), window, blank, when)
    is_breach, bounds = _beyond(rule, value)
    return blank._replace(
        is_breach=is_breach, text=f"{when}, {rule.metric} was {value:.4g} in {count:,} runs, {bounds}."
    )


def _beyond(rule: Rule, value: float) -> tuple[bool, str]:
    value = round(value, 12)
    if rule.min is not None and value < rule.min:
        return True, f"below the minimum of {rule.min:g}"
    if rule.max is not None and value > rule.max:
        return True, f"above the maximum of {rule.max:g}"
    return False, "which is within bounds"


def _counted(rule: Rule, window: Series, blank: WindowReading, when: str) -> WindowReading:
    below, above = (
        default if each is None else each for each, default in ((rule.below, -np.inf), (rule.above, np.inf))
    )
    ids = [point.id for point, number in window.numbers if number < below or number > above]
    ids += [point.id for point in window.points if not rule.metric or (rule.absent and point.value is None)]
    is_breach, bounds = _beyond(rule, len(ids))
    # Logs may still be on their way, and a count of none is then no sign of health.
    if not is_breach and not (window.numbers if rule.metric and not rule.absent else window.points):
        return blank._replace(text=f"{when}, no run has {rule.metric or 'been stored'}.")
    tests = [f"{word} {x:g}" for word, x in (("below", rule.below), ("above", rule.above)) if x is not None]
    if rule.absent:
        tests.append("absent")
    which = f"runs with {rule.metric} {' or '.join(tests)}" if rule.metric else "runs"
    text = f"{when}, the count of {which} was {len(ids):,}, {bounds}."
    return blank._replace(is_breach=is_breach, text=text, examples=ids[:_EXAMPLES] if rule.metric else ())


def _drifted(
    rule: Rule, course: Course, history: Series, window: Series, blank: WindowReading, when: str
) -> WindowReading:
    state = course.state
    incident = course.open_incident
    values = window.units
    detector = detector_for(history, method=rule.method, min_change=rule.min_change)

    def against(baseline: Baseline) -> str:
        average = f"{rule.metric} averaged {values.mean():.3g} in {len(values):,} runs"
        return f"{when}, {average}, against a baseline of {baseline.mean:.3g}"

    if incident and incident.baseline:
        is_breach = not detector.has_recovered(incident.baseline, values)
        return blank._replace(is_breach=is_breach, text=f"{against(incident.baseline)}.")
    if state.baseline_from is not None:
        history = history.between(state.baseline_from, blank.end)
    until = state.streak_began if state.streak else blank.start
    if len(before := history.between(until - rule.baseline, until).units) < LEAST_BASELINE:
        return blank._replace(
            text=f"A baseline takes {LEAST_BASELINE} independent points, and this one has {len(before)}."
        )
    shift = detector.step(baseline := Baseline.of(before), values)
    text = f"{against(baseline)} in {baseline.n:,} (p = {shift.p_value:.2g})."
    reading = blank._replace(is_breach=shift.is_breach, text=text, baseline=baseline)
    if shift.is_breach or not rule.trend:
        return reading
    width = max(rule.window, rule.trend // _TREND_PARTS)
    parts = {at: history.between(at, at + width).units for at in range(blank.end - rule.trend, blank.end, width)}
    parts = {at: units for at, units in parts.items() if len(units) >= rule.min_runs}
    trend = detector.trend(list(parts), [float(each.mean()) for each in parts.values()])
    if trend and trend.is_breach:
        baseline = Baseline.of(np.concatenate(list(parts.values())[: len(parts) // 3]))
        text = f"{rule.metric} has grown steadily worse, by {trend.worse_by:.3g} since {time_text(min(parts))}. "
        text += f"{against(baseline)}."
        return blank._replace(is_breach=not detector.has_recovered(baseline, values), text=text, baseline=baseline)
    return reading


def detector_for(series: Series, **options: object) -> Detector:
    """A drift detector that suits the series' metric.

    A metric that states no range is taken for a share if all its values lie from 0 to 1.
    """
    definition = series.definition
    is_share = definition.ceiling == 1 or (definition.unit == "number" and all(0 <= x <= 1 for _, x in series.numbers))
    return Detector(better=definition.better, is_share=is_share, **options)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ErrorBudget:
    """An objective's standing. `remaining` is the share of the allowed misses that is left, and can be below 0."""

    objective: Objective
    runs: int
    misses: int
    errors: int
    examples: list[str]

    @classmethod
    def of(cls, objective: Objective, series: Series, now: int) -> Self:
        window = series.between(now - objective.window, now)
        sign = 1 if series.definition.better == "higher" else -1
        missed = [point.id for point, number in window.numbers if sign * round(number - objective.target, 12) < 0]
        return cls(objective, len(window.numbers), len(missed), window.errors, missed[-_EXAMPLES:])

    @property
    def is_broken(self) -> bool:
        return self.errors > _MOST_ERRORS * (self.errors + self.runs)

    @property
    def met(self) -> float | None:
        return 1 - self.misses / self.runs if self.runs >= self.objective.min_runs and not self.is_broken else None

    @property
    def allowed(self) -> float:
        return round((1 - self.objective.share) * self.runs, 9)

    @property
    def remaining(self) -> float | None:
        if self.met is None:
            return None
        return 1 - self.misses / self.allowed if self.allowed else 1.0 - self.misses

    def reading(self, now: int) -> WindowReading:
        objective = self.objective
        when = f"In the last {length_text(self.objective.window)}"
        blank = WindowReading(now, now, None, "", self.examples, is_broken=self.is_broken)
        if self.met is None or self.remaining is None:
            return blank._replace(
                text=f"{when}, {self.runs} runs have {objective.indicator}, and {self.errors} an error."
            )
        text = (
            f"{when}, {self.met:.1%} of {self.runs:,} runs met {objective.indicator}'s target of {objective.target:g}, "
            f"where {objective.share:.1%} must. Misses: {self.misses:,} of {self.allowed:,.1f} allowed."
        )
        return blank._replace(is_breach=self.misses > self.allowed, text=text)
