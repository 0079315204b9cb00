"""List incidents, note their causes and resolve them by hand."""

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
    """Note an incident's cause, and resolve it if `resolve_at` is given.

    Resolving by hand starts the rule afresh. A drift rule then takes the incident's level as the new normal.
    """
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
    """Report how often each rule breaches and fires. A rule that never or always does tells nobody anything."""
    all_incidents = store.monitor_records.all(Incident).values()
    rows = []
    for name, state in store.monitor_records.all(State).items():
        incidents = [incident for incident in all_incidents if incident.rule == name]
        # A rule can breach now and then, but never often enough in a row to open an incident.
        habit = "never fires" if state.habit == "varies" and not incidents else state.habit
        rows.append(
            {
                "rule": name,
                "windows": state.windows,
                "breaches": state.breaches,
                "incidents": len(incidents),
                "habit": habit,
                "causes": [incident.cause for incident in incidents if incident.cause],
            }
        )
    return rows
