"""Which labels may still test a version of a judge, and how many versions they have tested before it."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence

from kappaloop.core.judge import Judge
from kappaloop.core.ledger import Measuring, Showing, mark
from kappaloop.core.lessons import is_for_training
from kappaloop.store.store import Store, TraceEntry

LEARNT = "Labelled traces left out because this version learnt from them"
SHOWN = "Labelled traces left out because their half was shown before this version was measured"
REVEALED = "Labelled traces left out because they were revealed before this version was measured"
GONE = "Labelled runs that have left the store since the judge was measured (if its mistakes went, kappa flatters it)"
AFTER_A_REVEAL = "The held-out labels are now revealed, so a new version of the judge needs fresh labels."
# An earlier measuring counts against a test if it had more than this share of the test's labels.
_SHARED = 0.1
# A version is entered again once its earlier entries have less than this share of its labels.
_COVERED = 0.5


class Ledger:
    """The store's record of how labels were used. On a read-only store, what is added lasts only as long as this."""

    def __init__(self, store: Store, entries: Sequence[TraceEntry]) -> None:
        self._store = store
        self._entries = entries
        self._measurings = list(store.ledger.all(Measuring).values())
        self._showings = list(store.ledger.all(Showing).values())

    def spent(self, judge: Judge) -> dict[str, str]:
        """The ids of the traces whose labels cannot test this version, each with the reason.

        A prompt that was first measured after a showing may have been written, or picked, to suit what was shown.
        """
        first_measured = _first(self._of(judge), lambda each: each.wording == judge.wording)
        earlier = [each for each in self._showings if each.judge == judge.name and each.at < first_measured]
        return (
            dict.fromkeys(self._shown_in(each for each in earlier if each.is_reveal), REVEALED)
            | dict.fromkeys(self._shown_in(each for each in earlier if not each.is_reveal), SHOWN)
            | dict.fromkeys(self._learnt_from(judge), LEARNT)
        )

    def development(self, judge: Judge) -> set[str]:
        """The ids of the traces that may be read to improve the judge: one half, and any others that are spent."""
        shown = self._shown_in(each for each in self._showings if each.judge == judge.name)
        half = {entry.id for entry in self._entries if is_for_training(entry.unit)}
        return half | shown | self._learnt_from(judge)

    def count_gone(self, judge: Judge) -> int:
        """How many of the labelled runs that any version of the judge was measured on are not in the store now."""
        measured = {run for each in self._of(judge) for run in each.runs}
        return len(measured.difference(mark(entry.id) for entry in self._entries)) if measured else 0

    def enter(self, judge: Judge, trace_ids: Iterable[str]) -> int:
        """Record that this version is measured on these labels, and return its place among those that were, from 1.

        One prompt on several models takes one place. A change of settings on one model takes another.
        """
        runs = set(map(mark, trace_ids))
        own = {run for each in self._of(judge) if each.fingerprint == judge.fingerprint for run in each.runs}
        if len(own & runs) < _COVERED * len(runs):
            entry = Measuring(
                judge=judge.name,
                fingerprint=judge.fingerprint,
                wording=judge.wording,
                variant=judge.variant,
                runs=tuple(sorted(runs)),
                at=self._now(),
            )
            self._measurings.append(entry)
            self._keep(entry)
        tests = [each for each in self._of(judge) if len(runs.intersection(each.runs)) > _SHARED * len(runs)]
        prompt_began = _first(tests, lambda each: each.wording == judge.wording)
        version_began = _first(tests, lambda each: each.fingerprint == judge.fingerprint)
        prompts = {each.wording for each in tests if each.at < prompt_began}
        on_this_model = {
            each.fingerprint for each in tests if each.at < version_began and each.variant == judge.variant
        }
        return 1 + max(len(prompts), len(on_this_model))

    def note_shown(self, name: str, trace_ids: Collection[str], *, is_reveal: bool = False) -> None:
        """Record that someone was shown how a judge fares on these labelled traces.

        Name every trace that could have been shown. Those that were are the hard ones, so leaving out only them would
        flatter the next version.
        """
        runs = {mark(each) for entry in self._entries if entry.id in trace_ids for each in (entry.id, entry.unit)}
        known = {run for each in self._showings if each.judge == name for run in each.runs}
        if not runs <= known:
            entry = Showing(judge=name, runs=tuple(sorted(runs - known)), is_reveal=is_reveal, at=self._now())
            self._showings.append(entry)
            self._keep(entry)

    def _of(self, judge: Judge) -> list[Measuring]:
        return [each for each in self._measurings if each.judge == judge.name]

    def _shown_in(self, showings: Iterable[Showing]) -> set[str]:
        runs = {run for each in showings for run in each.runs}
        if not runs:
            return set()
        return self._with_their_groups(lambda entry: mark(entry.id) in runs or mark(entry.unit) in runs)

    def _learnt_from(self, judge: Judge) -> set[str]:
        """Lessons that this store has no record of came from another store, and may have used the whole half."""
        if not judge.lessons:
            return set()
        teaching = self._store.teachings().get(judge.lessons.id)
        if teaching is None:
            return self._with_their_groups(lambda entry: is_for_training(entry.unit))
        seen = set(teaching.seen)
        return self._with_their_groups(lambda entry: entry.unit in seen or entry.hash in seen)

    def _with_their_groups(self, is_picked: Callable[[TraceEntry], bool]) -> set[str]:
        units = {entry.unit for entry in self._entries if is_picked(entry)}
        return {entry.id for entry in self._entries if entry.unit in units}

    def _now(self) -> float:
        """Later than every entry, even one from a teammate whose clock is ahead."""
        times = [each.at for each in self._measurings] + [each.at for each in self._showings]
        return round(max(time.time(), max(times, default=0) + 0.002), 3)

    def _keep(self, entry: Measuring | Showing) -> None:
        if not self._store.is_read_only:
            self._store.ledger.put(entry)


def _first(measurings: Iterable[Measuring], is_wanted: Callable[[Measuring], bool]) -> float:
    return min((each.at for each in measurings if is_wanted(each)), default=float("inf"))
