"""An alarm's course from window to window, and the incidents that it opens."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from kappaloop.monitoring.drift import Baseline
from kappaloop.monitoring.rules import Alarm, Severity
from kappaloop.monitoring.series import TimeSpan

Kind = Literal["agent", "judge", "traffic"]
Event = Literal["fired", "resolved"]


class WindowReading(NamedTuple):
    """What one window showed. `is_breach` is None where it shows nothing either way, as with too few runs."""

    start: int
    end: int
    is_breach: bool | None
    text: str
    examples: Sequence[str] = ()
    baseline: Baseline | None = None
    is_broken: bool = False


@dataclass(kw_only=True)
class Delivery:
    """One alert for one channel, and whether it has been sent. `channel` names a variable, and is never its URL."""

    event: Event
    channel: str
    attempts: int = 0
    delivered: bool = False


@dataclass(kw_only=True)
class Incident:
    """The record of an alarm that fired, from its start to its resolution.

    Times are milliseconds since 1970. A drift incident keeps the `baseline` to which the metric must return.
    """

    KIND: ClassVar[str] = "incident"
    number: int
    rule: str
    kind: Kind
    severity: Severity
    description: str
    runbook: str
    began_at: int
    fired_at: int
    finding: str
    examples: list[str] = field(default_factory=list)
    baseline: Baseline | None = None
    ended_at: int | None = None
    resolved_at: int | None = None
    resolution: str | None = None
    cause: str | None = None
    deliveries: list[Delivery] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.number:09}"

    @property
    def is_open(self) -> bool:
        return self.resolved_at is None

    def resolve(self, now: int, resolution: str, *, ended_at: int | None = None) -> None:
        """Close the incident, and queue a message about that for every channel that it was sent to."""
        self.resolved_at = now
        self.resolution = resolution
        self.ended_at = ended_at
        self.deliveries += [Delivery(event="resolved", channel=each.channel) for each in self.deliveries]


@dataclass(kw_only=True)
class State:
    """What the monitor remembers of one alarm between runs.

    `streak` counts the windows in a row that point to a change: those that breach or, while an incident is open, those
    that do not. `basis` says what was watched. `baseline_from` is where a new normal began.
    """

    KIND: ClassVar[str] = "state"
    key: str
    basis: str
    read_until: int | None = None
    streak: int = 0
    streak_began: int = 0
    baseline_from: int | None = None
    windows: int = 0
    breaches: int = 0
    status: str = "It has not run yet."

    @property
    def habit(self) -> str:
        if not self.windows:
            return "has had no data"
        return "never fires" if not self.breaches else "always fires" if self.breaches == self.windows else "varies"


@dataclass
class Course:
    """Follows one alarm from window to window, opening and resolving its incidents.

    `incidents` holds those of all alarms, since they are numbered in one sequence.
    """

    alarm: Alarm
    kind: Kind
    state: State
    incidents: list[Incident]
    channels: Sequence[str] = ()
    needed: int = 1
    last: WindowReading | None = None

    @property
    def open_incident(self) -> Incident | None:
        return next((each for each in self.incidents if each.rule == self.state.key and each.is_open), None)

    @property
    def troubled(self) -> list[TimeSpan]:
        """The times of its past incidents, which do not belong in a baseline."""
        return [(i.began_at, i.ended_at) for i in self.incidents if i.rule == self.state.key and i.ended_at is not None]

    def reroute(self) -> None:
        """Send an open incident to the channels that its alarm has now, and drop its unsent alerts to any other."""
        if incident := self.open_incident:
            kept = [each for each in incident.deliveries if each.delivered or each.channel in self.channels]
            known = {each.channel for each in kept}
            incident.deliveries = kept + [Delivery(event="fired", channel=c) for c in self.channels if c not in known]

    def take(self, reading: WindowReading, now: int) -> None:
        """Count one window's reading, and open or resolve an incident once enough windows in a row agree.

        A window that shows nothing leaves the streak alone, and is read again until a later one counts.
        """
        state = self.state
        incident = self.open_incident
        self.last = reading
        state.status = reading.text
        if reading.is_breach is None:
            return
        state.read_until = reading.end
        state.windows = state.windows + 1
        state.breaches = state.breaches + reading.is_breach
        if reading.is_breach == bool(incident):
            state.streak = 0
            return
        state.streak_began = state.streak_began if state.streak else reading.start
        state.streak = state.streak + 1
        if state.streak < self.needed:
            return
        state.streak = 0
        if incident:
            incident.resolve(now, f"It recovered. {reading.text}", ended_at=state.streak_began)
        else:
            self.incidents.append(self._opened(reading, now))

    def _opened(self, reading: WindowReading, now: int) -> Incident:
        return Incident(
            number=1 + max((each.number for each in self.incidents), default=0),
            rule=self.state.key,
            kind=self.kind,
            **self.alarm.model_dump(include={"severity", "description", "runbook"}),
            began_at=self.state.streak_began,
            fired_at=now,
            finding=reading.text,
            examples=list(reading.examples),
            baseline=reading.baseline,
            deliveries=[Delivery(event="fired", channel=channel) for channel in self.channels],
        )
