"""Listing incidents, noting their causes and resolving them."""

from dataclasses import asdict
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.core.period import moment_at
from kappaloop.monitoring.incidents import Incident, State
from kappaloop.store.store import Store


def incident_json(incident: Incident) -> dict[str, Any]:
    fields: dict[str, Any] = asdict(incident) | {
        "open": incident.is_open,
        "baseline": incident.baseline and incident.baseline._asdict(),
    }
    return fields | {
        name: moment_at(time).isoformat() for name, time in fields.items() if name.endswith("_at") and time
    }


def amend(store: Store, number: int, *, cause: str | None, resolve_at: int | None = None) -> Incident:
    """Resolving by hand starts the rule afresh. A drift rule then takes the incident's level as the new normal."""
    records = store.monitor_records
    with records.alone():
        incident = next((each for each in records.all(Incident).values() if each.number == number), None)
        if incident is None:
            raise InputError(f"There is no incident {number}. `kappaloop incidents list --all` shows them.")
        incident.cause = cause or incident.cause
        changed: list[Incident | State] = [incident]
        if resolve_at is not None and incident.is_open:
            incident.resolve(resolve_at, "It was resolved by hand.")
            if state := records.all(State).get(incident.rule):
                state.streak = 0
                state.baseline_from = incident.began_at
                changed.append(state)
        records.put(*changed)
    return incident


def habits(store: Store) -> list[dict[str, Any]]:
    """For each rule: how often it breaches and fires. One that never or always does tells nobody anything."""
    incidents = store.monitor_records.all(Incident).values()
    return [
        {
            "rule": name,
            "windows": state.windows,
            "breaches": state.breaches,
            "incidents": sum(each.rule == name for each in incidents),
            "habit": state.habit
            if state.habit != "varies" or any(each.rule == name for each in incidents)
            else "never fires",
            "causes": [each.cause for each in incidents if each.rule == name and each.cause],
        }
        for name, state in store.monitor_records.all(State).items()
    ]
