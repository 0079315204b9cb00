"""Find the monitor's rules that have stopped deciding anything. No incident opens, however bad the runs get."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from kappaloop.core.period import DAY, moment_at
from kappaloop.monitoring.incidents import State
from kappaloop.monitoring.rules import Rule, Severity


class BlindRule(NamedTuple):
    """A rule that has decided no window `since` then, or never has. `status` is what the monitor last said of it."""

    name: str
    severity: Severity | None
    since: int | None
    status: str

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "since": None if self.since is None else moment_at(self.since).isoformat()}


def blind_rules(rules: Sequence[Rule] | None, states: Mapping[str, State], now: int | None) -> Iterator[BlindRule]:
    """Yield the rules that are two windows behind another rule, or a window and a day behind the runs.

    `rules` is None if the monitor's file is not at hand. Each stored state is then taken to be a daily rule's.
    """
    if not states:
        return
    furthest = max(state.read_until or 0 for state in states.values())
    known: list[tuple[str, Severity | None, int]] = [(name, None, DAY) for name in states]
    if rules is not None:
        known = [(rule.name, rule.severity, rule.window) for rule in rules]
    for name, severity, window in sorted(known, key=lambda each: each[1] != "critical"):
        state = states.get(name, State(key=name, basis=""))
        due = max(furthest - 2 * window, (now or 0) - window - max(window, DAY))
        if state.read_until is None or state.read_until <= due:
            yield BlindRule(name, severity, state.read_until, state.status)
