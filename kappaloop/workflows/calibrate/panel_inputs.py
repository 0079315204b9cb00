"""Collecting from the store the scores that a panel could combine for one question.

Each model, prompt, rubric order and repeat gives one opinion. Process metrics can join them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kappaloop.core.judge import Judge
from kappaloop.core.notes import counted
from kappaloop.core.panel import Asked, Panel
from kappaloop.core.price import Price
from kappaloop.core.verdict import Order, Verdict
from kappaloop.metrics.signals import SIGNALS, signals_of
from kappaloop.store.store import Store
from kappaloop.workflows.calibrate.assessment import Assessment
from kappaloop.workflows.calibrate.panel_search import PanelInputs
from kappaloop.workflows.held_out import Ledger

_MOST_REPEATS = 3
# One way to get an opinion: the judge, the order of its rubric, and the number of the repeat.
Asking = tuple[Judge, Order, int]


@dataclass(frozen=True)
class StoredPanelInputs:
    """A panel's inputs from the store. `askings` says, by name, how each opinion is asked for."""

    panel_inputs: PanelInputs
    askings: Mapping[str, Asking]

    def runnable(self, panel: Panel) -> tuple[tuple[Judge, ...], Panel]:
        """Return the judges that the panel needs, and a copy of the panel that says what to ask each of them."""
        used = {name: self.askings[name] for name in panel.names if name in self.askings}
        members = tuple(dict.fromkeys(judge for judge, _, _ in used.values()))
        asked = {
            name: Asked(member=members.index(judge), order=order, repeat=repeat)
            for name, (judge, order, repeat) in used.items()
        }
        return members, panel.model_copy(update={"asked": asked})


def stored_panel_inputs(
    store: Store, rivals: Sequence[Assessment], prices: Mapping[str, Price], *, signals: bool
) -> StoredPanelInputs:
    """Collect every stored opinion of the rivals, and with `signals` the process metrics too.

    An earlier prompt on a rival's model also counts as an opinion. No label that is spent for any of them is used.
    """
    base = max((each.judged for each in rivals), key=lambda each: each.tally.scored)
    singles = {each.title: each for each in rivals}
    current = [judge for each in rivals if (judge := each.judged.judge)]
    versions = [judge for judge in store.judges() if any(_may_join(judge, each) for each in current)]
    verdicts_by_asking = defaultdict[Asking, dict[str, Verdict]](dict)
    for judge in versions:
        for verdict in store.verdicts_of(judge):
            if verdict.repeat < _MOST_REPEATS:
                verdicts_by_asking[judge, verdict.order, verdict.repeat][verdict.key.trace_hash] = verdict
    askings = dict(sorted((_name(asking, current), asking) for asking in verdicts_by_asking))
    hashes = [verdict.key.trace_hash for verdict in base.verdicts]
    ids = [verdict.trace_id for verdict in base.verdicts]

    def scores(asking: Asking) -> np.ndarray:
        verdicts = (verdicts_by_asking[asking].get(trace_hash) for trace_hash in hashes)
        return np.array([verdict.score if verdict else None for verdict in verdicts], dtype=float)

    columns = {name: scores(asking) for name, asking in askings.items()}
    in_other_order = {name: _in_other_order(asking) for name, asking in askings.items()}
    if signals:
        measured = {trace.id: signals_of(trace) for trace in store.traces()}
        columns |= {name: np.array([measured[each].get(name) for each in ids], dtype=float) for name in SIGNALS}
    human = base.observations.human
    ledger = Ledger(store, store.trace_entries())
    is_taught = np.isin(ids, [trace_id for version in versions for trace_id in ledger.spent(version)])
    taught_labels = int((is_taught & ~np.isnan(human)).sum())
    notes = counted({"Labels left out because another version may have been fitted to them": taught_labels})
    observations = replace(base.observations, human=np.where(is_taught, np.nan, human))
    panel_inputs = PanelInputs(
        base=replace(base, observations=observations, notes=(*base.notes, *notes)),
        columns=columns,
        prices={
            name: _price(verdicts_by_asking[asking], hashes, prices.get(asking[0].model))
            for name, asking in askings.items()
        },
        singles=singles,
        rival_of={name: judge.variant for name, (judge, _, _) in askings.items() if judge in current},
        swapped={name: scores(other) for name, other in in_other_order.items() if other in verdicts_by_asking},
    )
    return StoredPanelInputs(panel_inputs, askings)


def _in_other_order(asking: Asking) -> Asking:
    judge, order, repeat = asking
    return judge, "swapped" if order == "original" else "original", repeat


def _may_join(judge: Judge, current: Judge) -> bool:
    """Whether `judge` is a version of `current` that a panel may use.

    An earlier version must not bring back lessons that were deleted, or send text that is now redacted.
    """
    is_same = (judge.name, judge.variant) == (current.name, current.variant)
    is_as_private = set(judge.settings.redact) >= set(current.settings.redact)
    return is_same and is_as_private and judge.lessons in (None, current.lessons)


def _name(asking: Asking, current: Sequence[Judge]) -> str:
    judge, order, repeat = asking
    name = judge.variant
    if judge not in current:
        name += f" (version {judge.fingerprint[:8]})"
    if order == "swapped":
        name += " (swapped)"
    if repeat:
        name += f" (repeat {repeat + 1})"
    return name


def _price(verdict_by_hash: Mapping[str, Verdict], hashes: Sequence[str], price: Price | None) -> float | None:
    """Work out an opinion's cost in dollars per 1,000 of these traces, or None if any cost is unknown."""
    verdicts = [verdict_by_hash[each] for each in hashes if each in verdict_by_hash] or list(verdict_by_hash.values())
    costs = np.array([price.cost(each.usage) if price else each.usage.cost for each in verdicts], dtype=float)
    return None if np.isnan(costs).any() else float(1000 * costs.mean())
