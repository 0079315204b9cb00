"""What an audit needs to know of each stored trace, without holding its text."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.extras import KeyedRun
from kappaloop.core.notes import NO_VALUE
from kappaloop.core.trace import Trace

LENGTH = "trace length"
_RELEASE_SUFFIX = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|latest)$")


@dataclass(frozen=True, kw_only=True)
class TraceFacts:
    """The few facts about one trace that an audit uses.

    `slices` holds the trace's value for each key by which kappa is split.
    """

    agent_version: str | None
    model: str | None
    success: bool | None
    slices: dict[str, str]
    keyed: KeyedRun


def facts_of(traces: Iterable[Trace], keys: Sequence[str] = ()) -> dict[str, TraceFacts]:
    """Collect each trace's facts, by trace id.

    A trace is in one slice for each metadata key in `keys`, and in one by its length unless lengths hardly vary.
    """
    facts = {}
    lengths = {}
    known_keys = set[str]()
    for trace in traces:
        values = {"agent_version": trace.agent_version, "model": trace.agent_model}
        values = {**{key: value for key, value in values.items() if value}, **trace.metadata}
        known_keys |= values.keys()
        slices = {key: _text(values.get(key)) for key in keys}
        facts[trace.id] = TraceFacts(
            agent_version=trace.agent_version,
            model=trace.agent_model,
            success=trace.success,
            slices=slices,
            keyed=KeyedRun.of(trace),
        )
        lengths[trace.id] = trace.length
    if unknown := [key for key in keys if key not in known_keys]:
        fix = suggest(unknown[0], sorted(known_keys)) if known_keys else "Add it to the traces' `metadata`."
        raise InputError(f"No stored trace has the metadata key {unknown[0]!r}. {fix}")
    for trace_id, third in _thirds(lengths).items():
        facts[trace_id].slices[LENGTH] = third
    return facts


def same_model(first: str, second: str) -> bool:
    """Whether two names differ only in provider, letter case or release date."""
    first, second = (_RELEASE_SUFFIX.sub("", name.rpartition("/")[2].strip().casefold()) for name in (first, second))
    return first == second


def length_bounds(names: Iterable[str]) -> dict[str, tuple[int | None, int | None]]:
    """For each slice by length, the characters that its traces are longer than, and those that they go up to."""
    bounds: dict[str, tuple[int | None, int | None]] = {}
    below = None
    for name in sorted(names):
        cut = int(name.split()[-2].replace(",", ""))
        bounds[name] = (cut, None) if "over" in name else (below, cut)
        below = cut
    return bounds


def _text(value: object) -> str:
    if value is None or value == "":
        return NO_VALUE
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True))[:200]


def _thirds(lengths: Mapping[str, int]) -> dict[str, str]:
    """Name the third, by length, that each trace falls in. The result is empty if the lengths hardly vary.

    The names start with a number so that they sort.
    """
    if not lengths:
        return {}
    ordered = sorted(lengths.values())
    # A cut at the greatest length would have no trace above it.
    cuts = sorted({ordered[(len(ordered) * third - 1) // 3] for third in (1, 2)} - {ordered[-1]})
    if not cuts:
        return {}
    ranges = [f"up to {cut:,} characters" for cut in cuts] + [f"over {cuts[-1]:,} characters"]
    names = [f"{number}: {text}" for number, text in enumerate(ranges, start=1)]
    return {trace_id: names[bisect_left(cuts, length)] for trace_id, length in lengths.items()}
