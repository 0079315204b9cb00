"""Finding the trace and the rubric that an incoming answer is about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any, Self

from kappaloop.annotation.marking import ReadRun
from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.rubric import Rubric
from kappaloop.core.sample import Item, Sample
from kappaloop.core.trace import Trace


@dataclass(frozen=True)
class LabelTarget:
    """A trace or pair that can be labelled.

    `item` is set if the trace was drawn in a sample. An answer that `is_by_key` was given on a page that the
    sample made.
    """

    trace_id: str
    trace_hash: str
    item: Item | None
    rubrics: Mapping[str, Rubric]
    of_pair: bool = False
    is_by_key: bool = False
    read_run: ReadRun = lambda: None

    def fields(self, judge: str) -> dict[str, Any]:
        """The fields of an answer that say what it is about.

        The answer counts for a sample only if that sample asked this judge's question of the trace. One to a withdrawn
        question stays with the reading that it was given on.
        """
        item = self.item
        is_withdrawn = item is not None and self.is_by_key and judge in item.member.withdrawn
        item = item if item and (judge in item.member.asks or is_withdrawn) else None
        drawn = {"sample": item.sample, "sample_round": item.round} if item else {}
        return {
            "trace_id": self.trace_id,
            "trace_hash": item.member.drawn_hash if item and is_withdrawn else self.trace_hash,
            "judge": judge,
            "of_pair": self.of_pair,
            "queued": bool(self.item and self.item.queued),
            **drawn,
        }


class Targets:
    """Finds what an answer is about: a stored trace by its id or its key in a sample, or a pair by its key.

    `hashes` has the hash of each stored trace. `from_queue` says whether answers that have only an id are answers to
    the queue's questions. It is None if the user has not said.
    """

    def __init__(
        self,
        hashes: Mapping[str, str],
        read_trace: Callable[[str], Trace | None],
        samples: Sequence[Sample],
        rubric_of: Callable[[str], Rubric],
        pairs: Sequence[LabelTarget] = (),
        *,
        from_queue: bool | None = None,
        was_forgotten: Callable[[str], bool] = lambda trace_id: False,
        run_with_turn: Callable[[str], str | None] = lambda trace_id: None,
    ) -> None:
        self._hashes = hashes
        self._read_trace = read_trace
        self.rubric_today = rubric_of
        self._samples = samples
        self._by_key = _by_key(samples)
        self._pairs = {pair.trace_id: pair for pair in pairs}
        self._from_queue = from_queue
        self._was_forgotten = was_forgotten
        self._run_with_turn = run_with_turn
        queues = [sample for sample in samples if sample.is_queue]
        of_versions = [sample for sample in samples if sample.agent_version]
        of_all_runs = [sample for sample in samples if not (sample.is_queue or sample.agent_version)]
        # Where two samples drew a trace, the later in this list gets the answer.
        self._queued, self._drawn = (
            {(item.member.trace_id, item.member.trace_hash): item for each in own for item in each.items}
            for own in (queues, [*of_versions, *of_all_runs[-1:]])
        )

    def for_page(self, *, keys: Iterable[str] = (), sample: int | None = None) -> Self:
        """The targets of one project or sheet, which has these `keys` or is known to be for this `sample`.

        Samples that were drawn under one number in two stores give a trace that both hold the same key.
        """
        wanted = {key.casefold() for key in keys}

        def fit(each: Sample) -> tuple[bool, int, bool, int]:
            held = [item for item in each.items if item.key in wanted]
            rounds = {item.round for item in held}
            is_whole_rounds = len(held) == sum(item.round in rounds for item in each.items)
            return each.number == sample, len(held), is_whole_rounds, each.turn

        narrowed = copy(self)
        narrowed._by_key = _by_key(sorted(self._samples, key=fit))
        return narrowed

    def find(self, *, key: str, trace_id: str) -> LabelTarget | None:
        """The trace or pair with this key, or else the trace with this id. None if neither is known.

        A key wins over an id: it names its sample, and survives a spreadsheet that rewrites 007 as 7.
        """
        if found := self._by_key.get(key.casefold()):
            item, sample = found
            member = item.member
            target = LabelTarget(member.trace_id, member.trace_hash, item, sample.rubrics, is_by_key=True)
            is_as_shown = self._hashes.get(member.trace_id) == member.trace_hash and not member.withdrawn
            return replace(target, read_run=partial(self._read_trace, member.trace_id)) if is_as_shown else target
        if pair := self._pairs.get(key.casefold()):
            return pair
        if trace_id not in self._hashes:
            return None
        trace_hash = self._hashes[trace_id]
        queued = self._queued.get((trace_id, trace_hash))
        if queued and self._from_queue is None:
            raise InputError(
                f"The trace {excerpt(trace_id)} is in the queue, whose labels must stay out of the estimates. Pass "
                "--queue if this file answers the queue, or --no-queue if its traces were chosen without regard to it."
            )
        if self._from_queue and not queued:
            raise InputError(
                f"--queue: the trace {excerpt(trace_id)} is not in the queue. Import it from another file."
            )
        drawn = queued if self._from_queue else self._drawn.get((trace_id, trace_hash))
        return LabelTarget(trace_id, trace_hash, drawn, {}, read_run=partial(self._read_trace, trace_id))

    def rubric(self, target: LabelTarget, judge: str) -> Rubric:
        """The rubric that the annotator was shown, or else today's."""
        return target.rubrics.get(judge) or self.rubric_today(judge)

    def why_unknown(self, trace_id: str) -> str:
        if self._was_forgotten(trace_id):
            return f"the run {excerpt(trace_id)} has been forgotten. Delete its rows, or pass --skip-unknown."
        if run := self._run_with_turn(trace_id):
            return (
                f"{excerpt(trace_id)} is one turn of the run {excerpt(run)}, which was swept with its turns joined. "
                "A label on a turn does not speak for the whole run. Label the run under its own id in a label file, "
                "or sweep the turns apart, with --no-join-sessions and another --store."
            )
        nearest = get_close_matches(trace_id[:200], list(self._hashes)[:5000], n=1, cutoff=0.8)
        return (
            f"no swept trace has the id {excerpt(trace_id)}"
            + (f" (the nearest is {nearest[0]!r})" if nearest else "")
            + ". Correct it, sweep that trace first, or pass --skip-unknown."
        )


def _by_key(samples: Iterable[Sample]) -> dict[str, tuple[Item, Sample]]:
    return {item.key: (item, sample) for sample in samples for item in sample.items}
