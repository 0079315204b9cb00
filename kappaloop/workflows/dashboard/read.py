"""Read everything that the dashboard shows, in one pass over the store."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

from kappaloop.core.errors import InputError
from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import Measured
from kappaloop.core.period import ALL_TIME, DAY, Period, moment_at, time_text
from kappaloop.core.progress import OnStatus
from kappaloop.monitoring.dashboard_config import Layout, Tile, read_layout
from kappaloop.monitoring.incidents import Incident, State
from kappaloop.monitoring.judge_drift import Watch
from kappaloop.monitoring.readings import ErrorBudget
from kappaloop.monitoring.rules import Objective, Rule, Severity, read_monitoring
from kappaloop.workflows.dashboard.blind_rules import BlindRule, blind_rules
from kappaloop.workflows.dashboard.falls import Fall, Watched, falls_in
from kappaloop.workflows.dashboard.tiles import Readout, TileView, Viewer
from kappaloop.workflows.measure.run import Scoring
from kappaloop.workflows.measure.timeline import Timeline, Wanted, headline_metrics, open_timeline
from kappaloop.workflows.monitor.incidents import incident_json
from kappaloop.workflows.monitor.run import MONITOR_FILE, check_objective
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.workspace import Workspace

DASHBOARD_FILE = Path("dashboard.yaml")
_STALE_AFTER = 2 * DAY
_DOUBTS = {
    "not_trusted": "is not trusted",
    "needs_more_labels": "needs more labels",
    "uncalibrated": "is not calibrated",
    "edited": "has an edited calibration file",
    "changed": "has changed",
}


@dataclass(frozen=True)
class JudgeView:
    """A row of the table of judges. `checked_at` is when the monitor last tested the judge for drift."""

    saved: SavedJudge
    checked_at: int | None
    raw: Readout
    corrected: Readout

    @property
    def kappa(self) -> Estimate:
        if self.saved.is_edited:
            return Estimate(undefined="its calibration file was edited")
        return self.saved.evidence.kappa if self.saved.evidence else Estimate(undefined="not calibrated")

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.saved.name,
            "model": self.saved.rule.variant,
            "standing": self.saved.standing.status,
            "uses": self.saved.standing.uses,
            "kappa": asdict(self.kappa),
            "raw_pass_rate": self.raw.as_json(),
            "corrected_pass_rate": self.corrected.as_json(),
        }


class ObjectiveView(NamedTuple):
    """A row of the table of objectives. `indicator` is the objective's metric, and says why some runs do not count."""

    budget: ErrorBudget
    indicator: Readout


@dataclass(frozen=True, kw_only=True)
class Dashboard:
    """Everything that the dashboard shows.

    Its time windows end at `now`, which is None if no run has a time. `incidents` holds the open ones, and is None
    if the monitor never ran. `searched` says whether any series had the runs to show one of the `falls`.
    `where_of` has, by name, the metadata of the runs that each rule and objective watches.
    """

    layout: Layout
    made_at: int
    now: int | None
    is_now_given: bool
    latest: int | None
    runs: int
    untimed: int
    tiles: list[TileView]
    judges: list[JudgeView]
    objectives: list[ObjectiveView]
    incidents: list[Incident] | None
    where_of: Mapping[str, Mapping[str, str]]
    monitored_until: int | None
    blind_rules: list[BlindRule]
    falls: list[Fall]
    searched: bool
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        times = {"now": self.now, "latest_run": self.latest, "monitored_until": self.monitored_until}
        return {
            "title": self.layout.title,
            **{name: None if at is None else moment_at(at).isoformat() for name, at in times.items()},
            "runs": self.runs,
            "untimed_runs": self.untimed,
            "panels": [tile.as_json() for tile in self.tiles],
            "judges": [judge.as_json() for judge in self.judges],
            "objectives": [
                {
                    "name": budget.objective.name,
                    "runs": budget.runs,
                    "misses": budget.misses,
                    "errors": budget.errors,
                    "met": budget.met,
                    "budget_remaining": budget.remaining,
                }
                for budget, _ in self.objectives
            ],
            "open_incidents": None if self.incidents is None else list(map(incident_json, self.incidents)),
            "blind_rules": [rule.as_json() for rule in self.blind_rules],
            "changes_for_the_worse": [fall.as_json() for fall in self.falls],
            "notes": self.notes,
        }


def read_dashboard(
    workspace: Workspace,
    *,
    clock: int,
    now: int | None = None,
    config: Path | None = None,
    monitor: Path | None = None,
    on_status: OnStatus = lambda text: None,
) -> Dashboard:
    """Read the dashboard from the project's store.

    `config` and `monitor` default to the project's files, if it has them. `clock` is the present time. Windows end at
    `now`, or else at the latest run.
    """
    config = config or _if_it_exists(workspace.root / DASHBOARD_FILE)
    monitor = monitor or _if_it_exists(workspace.root / MONITOR_FILE)
    layout = read_layout(config) if config else Layout()
    monitoring = read_monitoring(monitor) if monitor else None
    objectives = monitoring.objectives if monitoring else ()
    rules = monitoring.rules if monitoring else None
    with open_timeline(workspace, on_status) as timeline:
        for number, tile in enumerate(layout.panels, start=1):
            _check_tile(tile, timeline.scoring, where=f"{config}: panels.{number}")
        for number, objective in enumerate(objectives, start=1):
            check_objective(objective, timeline.scoring, where=f"{monitor}: objectives.{number}")
        return _Reader(timeline, layout, objectives, now, clock, on_status).dashboard(clock, rules)


def _if_it_exists(path: Path) -> Path | None:
    return path if path.exists() else None


def _check_tile(tile: Tile, scoring: Scoring, *, where: str) -> None:
    tile.check_thresholds(scoring.definition(tile.metric, where=f"{where}.metric"), where=where)
    if tile.corrected and tile.metric not in scoring.judges:
        known = ", ".join(scoring.judges) or "no judge has been swept"
        raise InputError(f"{where}.corrected: only a judge's pass rate can be corrected ({known}). Remove the key.")


class _Reader:
    """Reads every series that the page needs when it is constructed. `dashboard` then works out the figures."""

    def __init__(
        self,
        timeline: Timeline,
        layout: Layout,
        objectives: Sequence[Objective],
        now: int | None,
        clock: int,
        on_status: OnStatus,
    ) -> None:
        self._timeline = timeline
        self._scoring = timeline.scoring
        self._layout = layout
        self._objectives = objectives
        self._latest_of_all = timeline.store.measurements.latest_start()
        self._is_now_given = now is not None
        # Pass over runs dated in the future, because one wrong clock must not move every window.
        latest_plausible = timeline.store.measurements.latest_start(Period(until=moment_at(clock + DAY)))
        self._latest = latest_plausible or self._latest_of_all
        self._now: int | None = None
        if self._latest is not None:
            # A window leaves out its end, so by default it ends just after the latest run.
            self._now = self._latest + 1 if now is None else now
        self._watches = timeline.store.monitor_records.all(Watch)
        self._tiles = layout.panels or self._usual_tiles()
        self._facet_keys = set[str]()
        self._viewer = Viewer(self._now, layout.window, self._facet_keys)
        wanted = [
            *(Wanted.of(tile.metric, tile.where, tile.split) for tile in self._tiles),
            *(Wanted.of(tile.metric, tile.where) for tile in self._tiles),
            *(Wanted.of(objective.indicator, objective.where) for objective in objectives),
            *map(Wanted, ("plan_present", *self._scoring.judges)),
        ]
        self._series = {
            request: {name: series.doubting(timeline.suspect(request.metric)) for name, series in split.items()}
            for request, split in timeline.series(wanted, self._runs(on_status)).items()
        }

    def dashboard(self, clock: int, rules: Sequence[Rule] | None) -> Dashboard:
        store = self._timeline.store
        window = self._layout.window
        judges = {name: self._judge(judge) for name, judge in self._scoring.judges.items()}
        watched = self._watched()
        falls = falls_in(watched)
        tiles = [self._view(tile, falls) for tile in self._tiles]
        incidents = store.monitor_records.all(Incident)
        states = store.monitor_records.all(State)
        open_incidents = [each for each in incidents.values() if each.is_open]
        open_incidents.sort(key=lambda each: (get_args(Severity).index(each.severity), each.number), reverse=True)
        untimed = store.measurements.count_untimed()
        return Dashboard(
            layout=self._layout,
            made_at=clock,
            now=self._now,
            is_now_given=self._is_now_given,
            latest=self._latest,
            runs=len(self._viewer.last(self._series[Wanted("plan_present")][""], window).points),
            untimed=untimed,
            tiles=tiles if self._layout.panels else list(filter(_is_worth_showing, tiles)),
            judges=list(judges.values()),
            objectives=list(map(self._objective, self._objectives)),
            incidents=open_incidents if states or incidents else None,
            where_of={alarm.name: alarm.where for alarm in (*(rules or ()), *self._objectives)},
            monitored_until=max((each.read_until for each in states.values() if each.read_until), default=None),
            blind_rules=list(blind_rules(rules, states, self._now)),
            falls=falls,
            searched=bool(watched),
            notes=[*self._notes(untimed, clock), *self._scoring.notes],
        )

    def _usual_tiles(self) -> tuple[Tile, ...]:
        """Return the tiles to show when the layout lists none."""
        names = dict.fromkeys(["plan_present", *headline_metrics(self._scoring)])
        known = [name for name in names if name in self._scoring.definitions]
        lines = [Tile(type="stat" if self._now is None else "timeseries", metric=name) for name in known]
        usable = [name for name, judge in self._scoring.judges.items() if "compare" in judge.standing.uses]
        return *lines, *(Tile(type="bar", metric=name) for name in ("score", "success", *usable))

    def _runs(self, on_status: OnStatus) -> Iterator[Measured]:
        """Yield the stored runs, only as far back as the longest window, and collect their keys on the way."""
        period = ALL_TIME
        if self._now is not None:
            tile_windows = [tile.window or 0 for tile in self._tiles]
            objective_windows = [objective.window for objective in self._objectives]
            longest = max([self._layout.window, *tile_windows, *objective_windows])
            period = Period(moment_at(max(self._now - longest, 0)), moment_at(self._now))
        for run in self._timeline.runs(period, on_status):
            self._facet_keys.update(run.facets)
            yield run

    def _judge(self, judge: SavedJudge) -> JudgeView:
        series = self._series[Wanted(judge.metric)][""]
        window = self._layout.window
        raw = self._viewer.readout(series, window)
        corrected = self._viewer.readout(series, window, judge)
        watch = judge.watch_in(self._watches)
        checked_at = watch.checked_at if watch else None
        return JudgeView(judge, checked_at, raw, corrected)

    def _watched(self) -> list[Watched]:
        """The series to search for a fall: each tile's, whole, and each judge's. Outcomes come first.

        A judge that is not good for comparing says nothing of the agent.
        """
        tiles = [*self._tiles, *(Tile(type="stat", metric=name) for name in self._scoring.judges)]
        watched = dict[Wanted, Watched]()
        for tile in sorted(tiles, key=lambda tile: tile.metric not in ("success", "score", *self._scoring.judges)):
            request = Wanted.of(tile.metric, tile.where)
            series = self._viewer.last(self._series[request][""], tile.window or self._layout.window)
            each = Watched(tile.metric, tile.where, series, self._viewer.starts(tile))
            if self._scoring.can_compare(tile.metric) and each.can_show_a_fall:
                watched.setdefault(request, each)
        return list(watched.values())

    def _view(self, tile: Tile, falls: Sequence[Fall]) -> TileView:
        split = self._series[Wanted.of(tile.metric, tile.where, tile.split)]
        scoring = self._scoring
        corrector = scoring.judges[tile.metric] if tile.corrected else None
        view = self._viewer.view(tile, scoring.definitions[tile.metric], split, corrector)
        doubts = []
        for judge in scoring.judges_behind(tile.metric):
            if "compare" not in judge.standing.uses:
                which = "" if judge.metric == tile.metric else f": {judge.name}"
                doubts.append(f"It rests on a judge that {_DOUBTS[judge.standing.status]}{which}.")
        own_falls = [fall for fall in falls if (fall.metric, fall.where) == (tile.metric, tile.where)]
        return replace(view, notes=[*view.notes, *doubts], falls=own_falls)

    def _objective(self, objective: Objective) -> ObjectiveView:
        """Work out an objective's error budget as the monitor does, so runs that have no time do not count."""
        series = self._series[Wanted.of(objective.indicator, objective.where)][""]
        budget = ErrorBudget.of(objective, replace(series, points=[]) if self._now is None else series, self._now or 0)
        return ObjectiveView(budget, self._viewer.readout(series, objective.window))

    def _notes(self, untimed: int, clock: int) -> Iterator[str]:
        if self._latest is None:
            if untimed:
                yield (
                    "No stored run has a time, so there is no time series, and figures are of all runs. "
                    "Give the traces a `started_at`."
                )
            else:
                yield "No run has been stored yet. Run `kappaloop metrics` or `kappaloop sweep` on some traces."
            return
        if untimed:
            yield f"Stored runs that are left out, because they have no time: {untimed:,}."
        if self._latest_of_all and self._latest_of_all > clock + DAY:
            yield f"A run is dated {time_text(self._latest_of_all)} UTC, in the future. Check the logs' clock."
        age = clock - self._latest
        if age > _STALE_AFTER and not self._is_now_given:
            yield f"The latest run is {age // DAY:,} days old. Newer logs have not been loaded."


def _is_worth_showing(view: TileView) -> bool:
    """Tell whether to keep one of the usual tiles. It needs data, and a bar chart needs more than one bar."""
    if view.tile.metric == "plan_present":
        return True  # The plan judges skip a run with no plan, so nothing else would show that plans are missing.
    has_data = any(part.whole.figure.runs or part.whole.errors for part in view.parts)
    return has_data and (view.tile.type != "bar" or len(view.parts) > 1)
