"""Every opinion that the store has on one question: each model, prompt, order and repeat, and the process metrics."""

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
from kappaloop.workflows.calibrate.label_pool import taught_traces
from kappaloop.workflows.calibrate.panels import PanelInputs

_MOST_REPEATS = 3
Asking = tuple[Judge, Order, int]


@dataclass(frozen=True)
class StoredPanelInputs:
    panel_inputs: PanelInputs
    askings: Mapping[str, Asking]

    def runnable(self, panel: Panel) -> tuple[tuple[Judge, ...], Panel]:
        """The panel's members, and the panel with what it must ask each of them."""
        used = {name: self.askings[name] for name in panel.names if name in self.askings}
        members = tuple(dict.fromkeys(judge for judge, _, _ in used.values()))
        asked = {name: Asked(member=members.index(j), order=order, repeat=n) for name, (j, order, n) in used.items()}
        return members, panel.model_copy(update={"asked": asked})


def stored_panel_inputs(
    store: Store, rivals: Sequence[Assessment], prices: Mapping[str, Price], *, signals: bool
) -> StoredPanelInputs:
    """An earlier prompt on a rival's model counts too. No label that any of them learnt from is used."""
    base = max((each.judged for each in rivals), key=lambda each: each.tally.scored)
    singles = {each.title: each for each in rivals}
    current = [judge for each in rivals if (judge := each.judged.judge)]
    versions = [judge for judge in store.judges() if any(_may_join(judge, each) for each in current)]
    found = defaultdict[Asking, dict[str, Verdict]](dict)
    for judge in versions:
        for verdict in store.verdicts_of(judge):
            if verdict.repeat < _MOST_REPEATS:
                found[judge, verdict.order, verdict.repeat][verdict.trace_hash] = verdict
    askings = dict(sorted((_name(asking, current), asking) for asking in found))
    hashes, ids = ([getattr(each, name) for each in base.verdicts] for name in ("trace_hash", "trace_id"))

    def scores(asking: Asking) -> np.ndarray:
        return np.array([(each := found[asking].get(key)) and each.score for key in hashes], dtype=float)

    columns = {name: scores(asking) for name, asking in askings.items()}
    others = {name: (j, "swapped" if order == "original" else "original", n) for name, (j, order, n) in askings.items()}
    if signals:
        measured = {trace.id: signals_of(trace) for trace in store.traces()}
        columns |= {name: np.array([measured[each].get(name) for each in ids], dtype=float) for name in SIGNALS}
    human = base.observations.human
    spent = np.isin(ids, list(taught_traces(store, versions, store.trace_entries())))
    notes = counted({"Labels left out because another version learnt from them": int((spent & ~np.isnan(human)).sum())})
    observations = replace(base.observations, human=np.where(spent, np.nan, human))
    panel_inputs = PanelInputs(
        base=replace(base, observations=observations, notes=(*base.notes, *notes)),
        columns=columns,
        prices={name: _price(found[each], hashes, prices.get(each[0].model)) for name, each in askings.items()},
        singles=singles,
        rival_of={name: judge.variant for name, (judge, _, _) in askings.items() if judge in current},
        swapped={name: scores(other) for name, other in others.items() if other in found},  # type: ignore[arg-type]
    )
    return StoredPanelInputs(panel_inputs, askings)


def _may_join(judge: Judge, current: Judge) -> bool:
    """An earlier version must not bring back lessons that were deleted, or send text that is now redacted."""
    is_same = (judge.name, judge.variant) == (current.name, current.variant)
    is_as_private = set(judge.settings.redact) >= set(current.settings.redact)
    return is_same and is_as_private and judge.lessons in (None, current.lessons)


def _name(asking: Asking, current: Sequence[Judge]) -> str:
    judge, order, repeat = asking
    marks = {
        f"version {judge.fingerprint[:8]}": judge not in current,
        order: order == "swapped",
        f"repeat {repeat + 1}": repeat,
    }
    return " ".join([judge.variant, *(f"({mark})" for mark, applies in marks.items() if applies)])


def _price(found: Mapping[str, Verdict], hashes: Sequence[str], price: Price | None) -> float | None:
    """Per 1,000 of these traces."""
    verdicts = [found[each] for each in hashes if each in found] or list(found.values())
    costs = np.array([price.cost(each.usage) if price else each.usage.cost for each in verdicts], dtype=float)
    return None if np.isnan(costs).any() else float(1000 * costs.mean())
