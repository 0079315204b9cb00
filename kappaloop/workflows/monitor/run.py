"""One run of the monitor: check the judges, read the new windows, and tell people what changed."""

from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kappaloop.core.digest import digest
from kappaloop.core.errors import suggest
from kappaloop.core.measurement import Measured
from kappaloop.core.period import DAY, Period, milliseconds, moment_at, time_text, window_start
from kappaloop.core.progress import OnStatus
from kappaloop.monitoring.alerts import channel_problem, deliver
from kappaloop.monitoring.incidents import Course, Event, Incident, Kind, State, WindowReading
from kappaloop.monitoring.judge_drift import Watch
from kappaloop.monitoring.readings import ErrorBudget, look_back, read_window, unread_windows
from kappaloop.monitoring.rules import Alarm, Monitoring, Objective, Rule
from kappaloop.workflows.measure.run import Scoring
from kappaloop.workflows.measure.timeline import Timeline, Wanted, require_own_values
from kappaloop.workflows.monitor.incidents import incident_json
from kappaloop.workflows.monitor.judge_check import ask_again, calibrated, check_traffic, watch_of
from kappaloop.workflows.saved_judge.saved import SavedJudge, suspect_times
from kappaloop.workflows.sweep.judging import CallOptions

MONITOR_FILE = Path("monitor.yaml")
# A rule that counts all runs needs some metric to find them by.
_ANY_METRIC = "tool_calls"


@dataclass(kw_only=True)
class MonitorRun:
    """`events` happened in this run. `problems` kept it from being complete."""

    courses: list[Course] = field(default_factory=list)
    budgets: list[ErrorBudget] = field(default_factory=list)
    events: list[tuple[Event, Incident]] = field(default_factory=list)
    delivered: int = 0
    undelivered: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    dry_run: bool = False

    def as_json(self) -> dict[str, Any]:
        return {
            "rules": [
                {"name": c.state.key, "kind": c.kind, "state": standing(c), "status": c.state.status}
                for c in self.courses
            ],
            "objectives": [
                {
                    "name": b.objective.name,
                    "runs": b.runs,
                    "misses": b.misses,
                    "met": b.met,
                    "budget_remaining": b.remaining,
                }
                for b in self.budgets
            ],
            **{
                event: [incident_json(i) for kind, i in self.events if kind == event] for event in ("fired", "resolved")
            },
            **{name: getattr(self, name) for name in ("delivered", "undelivered", "problems", "notes", "dry_run")},
        }


def standing(course: Course) -> str:
    if course.open_incident:
        return "firing"
    if not course.state.windows or (course.last and course.last.is_breach is None):
        return "unknown"
    return "pending" if course.state.streak else "ok"


def check_names(config: Monitoring, scoring: Scoring, path: Path) -> None:
    """Refuse what the YAML alone could not show to be wrong."""
    for number, rule in enumerate(config.rules, start=1):
        if rule.judge:
            calibrated(scoring, rule.judge, where=f"{path}: rules.{number}.judge")
        elif rule.metric and rule.type == "threshold":
            scoring.definition(rule.metric, where=f"{path}: rules.{number}.metric")
        elif rule.metric:
            require_own_values(scoring, rule.metric, where=f"{path}: rules.{number}.metric")
        for key in ("below", "above") if rule.type == "count" else ("min", "max", "min_change"):
            if rule.metric:
                scoring.check_bar(rule.metric, getattr(rule, key), where=f"{path}: rules.{number}.{key}")
    for number, objective in enumerate(config.objectives, start=1):
        check_objective(objective, scoring, where=f"{path}: objectives.{number}")


def check_objective(objective: Objective, scoring: Scoring, *, where: str) -> None:
    require_own_values(scoring, objective.indicator, where=f"{where}.indicator")
    scoring.check_bar(objective.indicator, objective.target, where=f"{where}.target")


def monitor(
    timeline: Timeline,
    config: Monitoring,
    call_options: CallOptions,
    *,
    now: int,
    since: int | None = None,
    dry_run: bool = False,
    on_status: OnStatus = lambda text: None,
) -> MonitorRun:
    """A dry run asks no model, sends nothing and changes no rule's state."""
    records = timeline.store.monitor_records
    with nullcontext() if dry_run else records.alone():
        work = _Monitor(timeline, config, now, since, on_status)
        found = work.run(None if dry_run else call_options)
        channels = set[str]().union(*config.routes.values())
        problems = filter(None, map(channel_problem, sorted(channels)))
        (found.notes if dry_run else found.problems).extend(problems)
        if dry_run:
            return found
        # Saved before anything is sent, so that a crash repeats a message and never loses one.
        states = (each.state for each in found.courses)
        changed = (incident for _, incident in found.events)
        records.put(
            *states, *changed, *filter(None, (each.open_incident for each in found.courses)), *work.watches.values()
        )
        waiting = _undelivered(work.incidents, channels)
        for incident in deliver(work.incidents, channels):
            on_status(f"Sending incident {incident.number}")
            records.put(incident)
        found.undelivered = len(left := _undelivered(work.incidents, channels))
        found.delivered = len(waiting) - len(left)
        found.problems += [
            f"An alert to {each} was not delivered. The next run tries again." for each in sorted(set(left))
        ]
        return found


def _undelivered(incidents: list[Incident], channels: set[str]) -> list[str]:
    return [d.channel for each in incidents for d in each.deliveries if not d.delivered and d.channel in channels]


class _Monitor:
    def __init__(
        self, timeline: Timeline, config: Monitoring, now: int, since: int | None, on_status: OnStatus
    ) -> None:
        self._timeline = timeline
        self._scoring = timeline.scoring
        self._config = config
        self._now = now
        records = timeline.store.monitor_records
        self._states = records.all(State)
        self.watches = records.all(Watch)
        self.incidents = list(records.all(Incident).values())
        self._was_open = {each.number: each.is_open for each in self.incidents}
        self._rules = [
            (r, self._course(r, "agent", r.metric or _ANY_METRIC, r.needed)) for r in config.rules if not r.judge
        ]
        self._windows = {rule.name: unread_windows(rule, course.state, now, since) for rule, course in self._rules}
        self._checks = [rule for rule in config.rules if rule.judge]
        self._recent: list[Measured] = []
        self._keys = set[str]()
        self._newest_scored = dict[str, int]()
        self._series = timeline.series(self._wanted(), self._runs(on_status))

    def run(self, call_options: CallOptions | None) -> MonitorRun:
        found = MonitorRun(dry_run=call_options is None)
        for rule in self._checks:
            found.courses += self._check_judge(rule, call_options)
        for rule, course in self._rules:
            self._advance(rule, course)
            found.courses.append(course)
        for objective in self._config.objectives:
            series = self._series[Wanted.of(objective.indicator, objective.where)][""]
            budget = ErrorBudget.of(objective, series.without(self._suspect(objective.indicator)), self._now)
            (course := self._course(objective, "agent", objective.indicator)).take(budget.reading(self._now), self._now)
            found.courses.append(course)
            found.budgets.append(budget)
        for incident in self.incidents:
            found.events += [("fired", incident)] * (incident.number not in self._was_open)
            found.events += [("resolved", incident)] * (
                not incident.is_open and self._was_open.get(incident.number, True)
            )
        found.problems = [f"{c.state.key}: {c.last.text}" for c in found.courses if c.last and c.last.is_broken]
        found.problems += self._mistakes()
        found.notes = [*self._scoring.notes, *self._notes(found.courses)]
        return found

    def _mistakes(self) -> Iterator[str]:
        """What keeps an alarm from meaning anything, and only shows with the runs in hand."""
        for alarm in (*self._config.rules, *self._config.objectives):
            for key in sorted(alarm.where.keys() - self._keys) if self._keys else ():
                yield f"{alarm.name}: no recent run has the key {key!r}. {suggest(key, sorted(self._keys))}"
        for judge in self._relied_on():
            if judge.standing == "edited":
                yield f"Rules rest on the edited calibration of {judge.name}. Restore it, or calibrate again."

    def _relied_on(self) -> list[SavedJudge]:
        behind = (judge for each in self._wanted() for judge in self._scoring.judges_behind(each.metric))
        return list({judge.metric: judge for judge in behind}.values())

    def _wanted(self) -> Iterator[Wanted]:
        yield from (Wanted.of(rule.metric or _ANY_METRIC, rule.where) for rule, _ in self._rules)
        yield from (Wanted.of(each.indicator, each.where) for each in self._config.objectives)

    def _runs(self, on_status: OnStatus) -> Iterator[Measured]:
        """Only as far back as some rule looks. The last windows' runs are also kept, to compare traffic."""
        recent = min((self._last_window(rule)[0] for rule in self._checks), default=self._now)
        starts = [self._windows[rule.name].start - look_back(rule) for rule, _ in self._rules]
        start = min([recent, *starts, *(self._now - each.window for each in self._config.objectives)])
        for run in self._timeline.runs(Period(moment_at(start), moment_at(self._now)), on_status):
            self._keys.update(run.facets)
            time = milliseconds(run.started_at) or 0
            for name in self._scoring.judges.keys() & run.values.keys():
                self._newest_scored[name] = max(time, self._newest_scored.get(name, time))
            if time >= recent:
                self._recent.append(run)
            yield run

    def _last_window(self, rule: Rule) -> tuple[int, int]:
        end = window_start(self._now, rule.window)
        return end - rule.window, end

    def _course(self, alarm: Alarm, kind: Kind, metric: str, needed: int = 1) -> Course:
        """A rule that now watches something else starts afresh."""
        key = f"{alarm.name} (traffic)" if kind == "traffic" else alarm.name
        basis = digest([getattr(alarm, "type", None), metric, self._scoring.definitions[metric].version, alarm.where])
        state = self._states.get(key)
        channels = self._config.routes.get(alarm.severity, ())
        is_same = state is not None and state.basis == basis
        course = Course(
            alarm, kind, state if state and is_same else State(key=key, basis=basis), self.incidents, channels, needed
        )
        course.reroute()
        if not is_same and (incident := course.open_incident):
            incident.resolve(self._now, "The rule or its metric was changed, so the rule starts afresh.")
        return course

    def _suspect(self, metric: str) -> list[tuple[int, int]]:
        return suspect_times(self._scoring.judges_behind(metric), self.watches)

    def _advance(self, rule: Rule, course: Course) -> bool:
        """Returns whether a window breached."""
        metric = rule.metric or _ANY_METRIC
        breaches = course.state.breaches
        series = self._series[Wanted.of(metric, rule.where)][""]
        suspect = self._suspect(metric)
        for start in self._windows[rule.name]:
            course.take(read_window(rule, course, series, start, suspect), self._now)
        return course.state.breaches > breaches

    def _check_judge(self, rule: Rule, call_options: CallOptions | None) -> Iterator[Course]:
        """Once a window, and also before the agent is blamed for what this judge says of it."""
        judge = calibrated(self._scoring, rule.judge or "", where=rule.name)
        start, end = self._last_window(rule)
        watch = watch_of(judge, self._timeline.store, self.watches, rule.anchors)
        course = self._course(rule, "judge", judge.metric, rule.needed)
        relying = (each for each in self._rules if judge in self._scoring.judges_behind(each[0].metric or _ANY_METRIC))
        is_due = (course.state.read_until or 0) < end
        if call_options is None:
            course.state.status = "A dry run asks no model."
        elif is_due or any(not c.open_incident and self._advance(r, deepcopy(c)) for r, c in relying):
            outcome = ask_again(self._timeline.workspace, self._timeline.store, judge, watch, call_options)
            width = self._now - min(start, window_start(self._now, DAY) - DAY)
            watch.record(outcome, self._now, width=width, newest_scored=self._newest_scored.get(judge.metric))
            course.take(WindowReading(start, end, *outcome, is_broken=outcome.changed is None), self._now)
        yield course
        if rule.traffic:
            course = self._course(rule, "traffic", judge.metric, rule.needed)
            wanted = Wanted.of(judge.metric, rule.where)
            if (course.state.read_until or 0) < end:
                runs = (
                    run
                    for run in self._recent
                    if start <= (milliseconds(run.started_at) or 0) < end and wanted.admits(run)
                )
                course.take(WindowReading(start, end, *check_traffic(judge, watch, runs)), self._now)
            yield course

    def _notes(self, courses: list[Course]) -> Iterator[str]:
        for each in self.incidents:
            if each.is_open and all(each.rule != course.state.key for course in courses):
                fix = f"If it is gone, run `kappaloop incidents resolve {each.number}`."
                yield f"Incident {each.number} is open, but this file has no rule {each.rule!r}. {fix}"
        for judge in self._relied_on():
            if judge.standing not in ("trusted", "edited"):
                yield f"Rules rest on {judge.name}, which is not trusted ({judge.standing})."
        measurements = self._timeline.store.measurements
        if untimed := measurements.count_untimed():
            yield f"Stored runs that no rule sees, because they have no time: {untimed:,}."
        if (latest := measurements.latest_start()) is not None and latest < self._now - 2 * DAY:
            yield f"The newest stored run is from {time_text(latest)} UTC. Load newer logs, or pass --now."
        if unrouted := sorted(
            {each.severity for each in (*self._config.rules, *self._config.objectives)} - self._config.routes.keys()
        ):
            yield f"No route takes the severity {' or '.join(unrouted)}, so those incidents are only recorded."
        checked = [calibrated(self._scoring, rule.judge or "", where=rule.name) for rule in self._checks]
        for rule, _ in self._rules:
            for judge in self._scoring.judges_behind(rule.metric or _ANY_METRIC):
                if judge not in checked:
                    yield f"No rule checks {judge.name}. If it changed, {rule.name} would blame the agent."
