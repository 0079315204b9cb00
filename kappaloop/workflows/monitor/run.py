"""Run the monitor once: check the judges, read the new time windows, and tell people what changed."""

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
# Runs are read as the series of a metric. A rule that only counts runs names none, so it uses this one.
_ANY_METRIC = "tool_calls"


@dataclass(kw_only=True)
class MonitorRun:
    """What one run of the monitor found and sent.

    `courses` holds the state of each rule and objective. `events` lists the incidents that fired or were resolved in
    this run. `problems` lists what kept the run from being complete.
    """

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
                {
                    "name": course.state.key,
                    "kind": course.kind,
                    "state": standing(course),
                    "status": course.state.status,
                }
                for course in self.courses
            ],
            "objectives": [
                {
                    "name": budget.objective.name,
                    "runs": budget.runs,
                    "misses": budget.misses,
                    "met": budget.met,
                    "budget_remaining": budget.remaining,
                }
                for budget in self.budgets
            ],
            "fired": [incident_json(incident) for event, incident in self.events if event == "fired"],
            "resolved": [incident_json(incident) for event, incident in self.events if event == "resolved"],
            "delivered": self.delivered,
            "undelivered": self.undelivered,
            "problems": self.problems,
            "notes": self.notes,
            "dry_run": self.dry_run,
        }


def standing(course: Course) -> str:
    """Give an alarm's state in one word. "pending" means that it has breached, but not yet often enough to fire."""
    if course.open_incident:
        return "firing"
    if not course.state.windows or (course.last and course.last.is_breach is None):
        return "unknown"
    return "pending" if course.state.streak else "ok"


def check_names(config: Monitoring, scoring: Scoring, path: Path) -> None:
    """Refuse the mistakes that the YAML alone cannot show: unknown metrics or judges, and impossible bounds."""
    for number, rule in enumerate(config.rules, start=1):
        where = f"{path}: rules.{number}"
        if rule.judge:
            calibrated(scoring, rule.judge, where=f"{where}.judge")
        elif rule.metric and rule.type == "threshold":
            scoring.definition(rule.metric, where=f"{where}.metric")
        elif rule.metric:
            require_own_values(scoring, rule.metric, where=f"{where}.metric")
        if rule.metric:
            bounds = ("below", "above") if rule.type == "count" else ("min", "max", "min_change")
            for key in bounds:
                scoring.check_bar(rule.metric, getattr(rule, key), where=f"{where}.{key}")
    for number, objective in enumerate(config.objectives, start=1):
        check_objective(objective, scoring, where=f"{path}: objectives.{number}")


def check_objective(objective: Objective, scoring: Scoring, *, where: str) -> None:
    """Refuse an objective whose metric has no value for a single run, or cannot reach its target."""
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
    """Evaluate every rule and objective, save their states, and send the alerts that are due.

    A dry run asks no model, sends nothing and changes no rule's state.
    """
    records = timeline.store.monitor_records
    with nullcontext() if dry_run else records.alone():
        evaluator = _Evaluator(timeline, config, now, since, on_status)
        result = evaluator.run(None if dry_run else call_options)
        channels = set[str]().union(*config.routes.values())
        channel_problems = filter(None, map(channel_problem, sorted(channels)))
        if dry_run:
            result.notes.extend(channel_problems)
            return result
        result.problems.extend(channel_problems)
        # Saved before anything is sent, so that a crash repeats a message and never loses one.
        states = [course.state for course in result.courses]
        changed_incidents = [incident for _, incident in result.events]
        open_incidents = filter(None, (course.open_incident for course in result.courses))
        records.put(*states, *changed_incidents, *open_incidents, *evaluator.watches.values())
        waiting = _undelivered(evaluator.incidents, channels)
        for incident in deliver(evaluator.incidents, channels):
            on_status(f"Sending incident {incident.number}")
            records.put(incident)
        still_waiting = _undelivered(evaluator.incidents, channels)
        result.undelivered = len(still_waiting)
        result.delivered = len(waiting) - len(still_waiting)
        for channel in sorted(set(still_waiting)):
            result.problems.append(f"An alert to {channel} was not delivered. The next run tries again.")
        return result


def _undelivered(incidents: list[Incident], channels: set[str]) -> list[str]:
    """Return the channel of each alert that still has to be sent."""
    return [
        delivery.channel
        for incident in incidents
        for delivery in incident.deliveries
        if not delivery.delivered and delivery.channel in channels
    ]


class _Evaluator:
    """Evaluates the rules and objectives on one pass over the stored runs. The caller saves and sends the results."""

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
        self._was_open = {incident.number: incident.is_open for incident in self.incidents}
        self._metric_rules = [
            (rule, self._course(rule, "agent", rule.metric or _ANY_METRIC, rule.needed))
            for rule in config.rules
            if not rule.judge
        ]
        self._windows = {
            rule.name: unread_windows(rule, course.state, now, since) for rule, course in self._metric_rules
        }
        self._judge_rules = [rule for rule in config.rules if rule.judge]
        self._recent_runs: list[Measured] = []
        self._facet_keys = set[str]()
        self._newest_scored = dict[str, int]()
        self._series = timeline.series(self._wanted(), self._runs(on_status))

    def run(self, call_options: CallOptions | None) -> MonitorRun:
        """Evaluate everything. Without `call_options` this is a dry run, which asks no model."""
        result = MonitorRun(dry_run=call_options is None)
        # Judges go first, so that the other rules can leave out the runs that a changed judge scored.
        for rule in self._judge_rules:
            result.courses += self._check_judge(rule, call_options)
        for rule, course in self._metric_rules:
            self._advance(rule, course)
            result.courses.append(course)
        for objective in self._config.objectives:
            series = self._series[Wanted.of(objective.indicator, objective.where)][""]
            budget = ErrorBudget.of(objective, series.without(self._suspect(objective.indicator)), self._now)
            course = self._course(objective, "agent", objective.indicator)
            course.take(budget.reading(self._now), self._now)
            result.courses.append(course)
            result.budgets.append(budget)
        result.events = list(self._events())
        for course in result.courses:
            if course.last and course.last.is_broken:
                result.problems.append(f"{course.state.key}: {course.last.text}")
        result.problems += self._mistakes()
        result.notes = [*self._scoring.notes, *self._notes(result.courses)]
        return result

    def _events(self) -> Iterator[tuple[Event, Incident]]:
        """Yield what happened to incidents in this run. One incident can both fire and be resolved."""
        for incident in self.incidents:
            is_new = incident.number not in self._was_open
            if is_new:
                yield "fired", incident
            if not incident.is_open and (is_new or self._was_open[incident.number]):
                yield "resolved", incident

    def _mistakes(self) -> Iterator[str]:
        """Yield the mistakes that make an alarm meaningless, and that only show once the runs are read."""
        if self._facet_keys:
            for alarm in (*self._config.rules, *self._config.objectives):
                for key in sorted(alarm.where.keys() - self._facet_keys):
                    yield f"{alarm.name}: no recent run has the key {key!r}. {suggest(key, sorted(self._facet_keys))}"
        for judge in self._relied_on():
            if judge.is_edited:
                yield f"Rules rest on the edited calibration of {judge.name}. Restore it, or calibrate again."

    def _relied_on(self) -> list[SavedJudge]:
        """Return the judges that any metric rule or objective depends on."""
        behind = (judge for wanted in self._wanted() for judge in self._scoring.judges_behind(wanted.metric))
        return list({judge.metric: judge for judge in behind}.values())

    def _wanted(self) -> Iterator[Wanted]:
        yield from (Wanted.of(rule.metric or _ANY_METRIC, rule.where) for rule, _ in self._metric_rules)
        yield from (Wanted.of(objective.indicator, objective.where) for objective in self._config.objectives)

    def _runs(self, on_status: OnStatus) -> Iterator[Measured]:
        """Yield the stored runs, only as far back as some rule or objective looks.

        On the way, collect their keys, the time of the newest run that each judge scored, and the runs of the judge
        rules' last windows, which the traffic checks need.
        """
        recent_start = min((self._last_window(rule)[0] for rule in self._judge_rules), default=self._now)
        rule_starts = [self._windows[rule.name].start - look_back(rule) for rule, _ in self._metric_rules]
        objective_starts = [self._now - objective.window for objective in self._config.objectives]
        start = min([recent_start, *rule_starts, *objective_starts])
        for run in self._timeline.runs(Period(moment_at(start), moment_at(self._now)), on_status):
            self._facet_keys.update(run.facets)
            time = milliseconds(run.started_at) or 0
            for name in self._scoring.judges.keys() & run.values.keys():
                self._newest_scored[name] = max(time, self._newest_scored.get(name, time))
            if time >= recent_start:
                self._recent_runs.append(run)
            yield run

    def _last_window(self, rule: Rule) -> tuple[int, int]:
        """Return the start and end of the rule's latest complete window."""
        end = window_start(self._now, rule.window)
        return end - rule.window, end

    def _course(self, alarm: Alarm, kind: Kind, metric: str, needed: int = 1) -> Course:
        """Resume an alarm from its stored state. One that now watches something else starts afresh."""
        key = f"{alarm.name} (traffic)" if kind == "traffic" else alarm.name
        basis = digest([getattr(alarm, "type", None), metric, self._scoring.definitions[metric].version, alarm.where])
        state = self._states.get(key)
        channels = self._config.routes.get(alarm.severity, ())
        is_same = state is not None and state.basis == basis
        if state is None or not is_same:
            state = State(key=key, basis=basis)
        course = Course(alarm, kind, state, self.incidents, channels, needed)
        course.reroute()
        if not is_same and (incident := course.open_incident):
            incident.resolve(self._now, "The rule or its metric was changed, so the rule starts afresh.")
        return course

    def _suspect(self, metric: str) -> list[tuple[int, int]]:
        return suspect_times(self._scoring.judges_behind(metric), self.watches)

    def _advance(self, rule: Rule, course: Course) -> bool:
        """Read the rule's unread windows into its course, and tell whether any of them breached the rule."""
        metric = rule.metric or _ANY_METRIC
        breaches_before = course.state.breaches
        series = self._series[Wanted.of(metric, rule.where)][""]
        suspect = self._suspect(metric)
        for start in self._windows[rule.name]:
            course.take(read_window(rule, course, series, start, suspect), self._now)
        return course.state.breaches > breaches_before

    def _check_judge(self, rule: Rule, call_options: CallOptions | None) -> Iterator[Course]:
        """Check whether the judge's model has changed and, if the rule asks for it, whether the traffic has.

        The model is asked once a window, and also before the agent is blamed for what this judge says of it.
        """
        judge = calibrated(self._scoring, rule.judge or "", where=rule.name)
        start, end = self._last_window(rule)
        watch = watch_of(self._timeline, judge, self.watches, rule.anchors)
        course = self._course(rule, "judge", judge.metric, rule.needed)
        is_due = (course.state.read_until or 0) < end
        if call_options is None:
            course.state.status = "A dry run asks no model."
        elif is_due or self._would_blame_agent(judge):
            outcome = ask_again(self._timeline.workspace, self._timeline.store, judge, watch, call_options)
            width = self._now - min(start, window_start(self._now, DAY) - DAY)
            watch.record(outcome, self._now, width=width, newest_scored=self._newest_scored.get(judge.metric))
            course.take(WindowReading(start, end, *outcome, is_broken=outcome.changed is None), self._now)
        yield course
        if rule.traffic:
            yield self._check_traffic(rule, judge, watch)

    def _would_blame_agent(self, judge: SavedJudge) -> bool:
        """Tell whether a rule that depends on this judge, and has no open incident, is about to breach."""
        for rule, course in self._metric_rules:
            depends_on_judge = judge in self._scoring.judges_behind(rule.metric or _ANY_METRIC)
            # This is only a trial, so it advances a copy.
            if depends_on_judge and not course.open_incident and self._advance(rule, deepcopy(course)):
                return True
        return False

    def _check_traffic(self, rule: Rule, judge: SavedJudge, watch: Watch) -> Course:
        """Compare the last window's runs with those that the judge was calibrated on, once a window."""
        start, end = self._last_window(rule)
        course = self._course(rule, "traffic", judge.metric, rule.needed)
        if (course.state.read_until or 0) < end:
            wanted = Wanted.of(judge.metric, rule.where)
            in_window = (run for run in self._recent_runs if start <= (milliseconds(run.started_at) or 0) < end)
            outcome = check_traffic(judge, watch, filter(wanted.admits, in_window))
            course.take(WindowReading(start, end, *outcome), self._now)
        return course

    def _notes(self, courses: list[Course]) -> Iterator[str]:
        for incident in self.incidents:
            if incident.is_open and all(incident.rule != course.state.key for course in courses):
                fix = f"If it is gone, run `kappaloop incidents resolve {incident.number}`."
                yield f"Incident {incident.number} is open, but this file has no rule {incident.rule!r}. {fix}"
        for judge in self._relied_on():
            if "compare" not in judge.standing.uses and not judge.is_edited:
                yield f"Rules rest on {judge.name}, which is not trusted ({judge.standing.status})."
        measurements = self._timeline.store.measurements
        if untimed := measurements.count_untimed():
            yield f"Stored runs that no rule sees, because they have no time: {untimed:,}."
        latest = measurements.latest_start()
        if latest is not None and latest < self._now - 2 * DAY:
            yield f"The newest stored run is from {time_text(latest)} UTC. Load newer logs, or pass --now."
        severities = {alarm.severity for alarm in (*self._config.rules, *self._config.objectives)}
        if unrouted := sorted(severities - self._config.routes.keys()):
            yield f"No route takes the severity {' or '.join(unrouted)}, so those incidents are only recorded."
        checked = [calibrated(self._scoring, rule.judge or "", where=rule.name) for rule in self._judge_rules]
        for rule, _ in self._metric_rules:
            for judge in self._scoring.judges_behind(rule.metric or _ANY_METRIC):
                if judge not in checked:
                    yield f"No rule checks {judge.name}. If it changed, {rule.name} would blame the agent."
