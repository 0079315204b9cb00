"""How prompt format 2 shortens a run: what decides a verdict stays longest, and filler goes first."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kappaloop.prompts.excerpts import MARKER_LENGTH, Passage, causes_in, excerpt, room_for, without_long_addresses
from kappaloop.prompts.lines import Entry, Line, LineKind, gap

# A text keeps its weight times the cut. The vital ones are the task, the user's turns, plans in steps and the ending.
_FILLER = 1
_EVIDENCE = 3
_CONTEXT = 8
_VITAL = 32
_WHOLE = 2**40
_WEIGHTS: dict[LineKind, int] = {
    "plan": _WHOLE,
    "expected": _WHOLE,
    "task": _VITAL,
    "brief": _CONTEXT,
    "arguments": _EVIDENCE,
    "error": _EVIDENCE,
}
# Below the first of these cuts, steps are dropped. The second is for when no more can be.
_READABLE_CUT = 60
_SHORTEST_CUT = 20
_ENDING_STEPS = 3


class Focus(NamedTuple):
    """The numbers of the calls, or else of the steps, that a prompt asks about. Both are empty for a whole run."""

    calls: range = range(0)
    steps: range = range(0)


@dataclass(slots=True)
class _Text:
    """A line, and its claim on the room that there is. Its `causes` are evidence, whatever the rest of it is."""

    line: Line
    weight: int
    causes: Sequence[Passage] = ()
    cause_room: int = 0

    def allowance(self, cut: int, vital_cut: int) -> tuple[int, int]:
        """The characters that it keeps at its ends, and for its causes."""
        keep = vital_cut if self.weight == _VITAL else cut * self.weight
        return keep, min(self.cause_room, cut * _EVIDENCE)

    def length(self, cut: int, vital_cut: int) -> int:
        keep, cause_room = self.allowance(cut, vital_cut)
        return len(self.line.head) + 1 + min(len(self.line.text), keep + cause_room + MARKER_LENGTH)


def shorten(
    fixed: Sequence[Line], entries: Sequence[Entry], max_chars: int, *, plan_steps: Collection[int], focus: Focus
) -> None:
    """Cut the lines and drop steps until they fit in `max_chars`, or until only what must stay is left.

    Every call must stay, or with a `focus` the calls or steps in it.
    """
    _Shortening(fixed, entries, max_chars, plan_steps, focus).run()


def fit_steps(entries: Sequence[Entry], max_chars: int) -> None:
    """Cut the lines of steps that are to be judged, if they are over `max_chars`. What the agent wrote goes last."""
    lines = [line for entry in entries for line in entry.lines]
    texts = [_Text(line, _CONTEXT if line.kind in {"turn", "arguments"} else _FILLER) for line in lines]
    cut = _largest(_SHORTEST_CUT, max_chars, max_chars, lambda cut: _length(texts, cut, 0))
    for text in texts:
        text.line.text = excerpt(text.line.text, cut * text.weight)


class _Shortening:
    def __init__(
        self,
        fixed: Sequence[Line],
        entries: Sequence[Entry],
        max_chars: int,
        plan_steps: Collection[int],
        focus: Focus,
    ) -> None:
        self._entries = entries
        self._max_chars = max_chars
        self._plan_steps = plan_steps
        self._shows_plan = any(line.kind == "plan" for line in fixed)
        self._focus = focus
        # A part of a run's calls has no ending. Its last steps are the ones in focus.
        self._ending = {entry.number for entry in entries[-_ENDING_STEPS:] if not focus.calls}
        self._gap_length = len(gap(len(entries), len(entries))) + 1
        self._first_said: dict[tuple[object, ...], int] = {}
        self._repeats: set[int] = set()
        self._fixed = [_Text(line, _WEIGHTS[line.kind]) for line in fixed]
        self._steps = {entry.number: self._weighed(entry) for entry in entries}

    def run(self) -> None:
        # The vital texts leave a quarter of the room to the rest, or a judge might see nothing of what the agent did.
        vital_cut = self._vital_cut(self._max_chars * 3 // 4)
        self._drop(sorted(filter(self._is_spare, self._entries), key=self._worth), _READABLE_CUT, vital_cut)
        if self._focus.calls and self._excess(_READABLE_CUT, vital_cut) > 0:
            self._drop_calls_beside_the_focus()
        if self._excess(_SHORTEST_CUT, vital_cut) > 0:
            vital_cut = self._squeeze_the_vital()

        def cuts(cut: int) -> tuple[int, int]:
            return cut, vital_cut + _VITAL * max(cut - _READABLE_CUT, 0)

        texts = self._kept()
        longest = max((len(text.line.text) for text in texts), default=0)
        room = self._max_chars - self._gaps_length()
        cut = _largest(_SHORTEST_CUT, longest, room, lambda cut: _length(texts, *cuts(cut)))
        for text in texts:
            keep, cause_room = text.allowance(*cuts(cut))
            text.line.text = excerpt(text.line.text, keep, text.causes, cause_room)

    def _weighed(self, entry: Entry) -> list[_Text]:
        step = entry.step
        first = self._first_said.setdefault((step.role, step.agent, step.text, step.reasoning), entry.number)
        if first != entry.number and not step.calls:
            self._repeats.add(entry.number)
        texts = []
        for line in entry.lines:
            weight = self._weight(entry, line)
            if weight == _FILLER:
                line.text = without_long_addresses(line.text)
                if entry.number in self._repeats:
                    line.text = min(line.text, f"[... omitted: the same as step {first} ...]", key=len)
            causes = causes_in(line.text) if line.kind == "turn" and step.role == "assistant" else []
            texts.append(_Text(line, weight, causes, room_for(causes)))
        return texts

    def _weight(self, entry: Entry, line: Line) -> int:
        if entry.number in self._focus.steps:
            return _WHOLE
        if line.call is not None and line.call in self._focus.calls:
            return _WHOLE if line.kind == "arguments" else _CONTEXT
        if entry.step.role == "user" or entry.number in self._ending:
            return _VITAL
        if entry.number in self._plan_steps and line.kind in {"turn", "arguments"}:
            # Where the plan has a fence of its own, the step adds only what was said around it.
            return _EVIDENCE if self._shows_plan else _VITAL
        if entry.number + 1 in self._focus.steps:
            return _CONTEXT  # The first step that is judged answers to this one's results.
        if line.kind == "turn" and (self._is_in_focus(entry) or self._follows_a_failure(entry)):
            return _EVIDENCE
        return _WEIGHTS.get(line.kind, _FILLER)

    def _is_in_focus(self, entry: Entry) -> bool:
        calls = (line.call for line in entry.lines if line.call is not None)
        return entry.number in self._focus.steps or any(call in self._focus.calls for call in calls)

    def _follows_a_failure(self, entry: Entry) -> bool:
        """Whether the agent would give a cause here, in whatever language."""
        return entry.number > 1 and any(call.failed for call in self._entries[entry.number - 2].step.calls)

    def _is_spare(self, entry: Entry) -> bool:
        if entry.step.role == "user" or entry.number in self._ending or entry.number in self._plan_steps:
            return False
        return not self._is_in_focus(entry) if any(self._focus) else not entry.step.calls

    def _worth(self, entry: Entry) -> tuple[bool, bool, float]:
        """A sort key for dropping: repeats, then steps with no call or cause, then the rest.

        Among equals the middle of a run goes first, or with a focus whatever is furthest from it.
        """
        is_evidence = any(text.causes or text.weight > _FILLER for text in self._steps[entry.number])
        place = entry.number if self._focus.calls else abs(entry.number - len(self._entries) / 2)
        if judged := self._focus.steps:
            # A step is judged by what came before it, so the later ones go first, from the end backwards.
            is_earlier = entry.number < judged.start
            return is_earlier, entry.number not in self._repeats, -abs(entry.number - judged.start)
        return entry.number not in self._repeats, is_evidence, place

    def _drop(self, entries: Iterable[Entry], cut: int, vital_cut: int, *, at_most: int = _WHOLE) -> None:
        """Drop these steps in order until the run fits with these cuts, or `at_most` characters have gone."""
        excess = self._excess(cut, vital_cut)
        for entry in entries:
            if excess <= 0 or at_most <= 0:
                break
            beside = self._entries[max(entry.number - 2, 0) : entry.number + 1]
            new_gaps = 1 - sum(other.is_dropped for other in beside)
            entry.is_dropped = True
            length = _length(self._steps[entry.number], cut, vital_cut)
            excess -= length - new_gaps * self._gap_length
            at_most -= length

    def _drop_calls_beside_the_focus(self) -> None:
        """One step can hold hundreds of calls, so that dropping whole steps is not enough."""
        for entry in filter(self._is_in_focus, self._entries):
            texts = self._steps[entry.number]
            kept = [text for text in texts if text.line.call is None or text.line.call in self._focus.calls]
            if len(kept) < len(texts):
                kept.append(_Text(Line("turn", "[... the other calls of this step omitted ...]"), _FILLER))
                self._steps[entry.number] = kept
                entry.lines = [text.line for text in kept]

    def _squeeze_the_vital(self) -> int:
        """Make the vital texts fit in what is left, as a last resort, and return their cut.

        They keep a quarter of the room, or of the rest if that is longer, so that no number of calls crowds them out.
        """
        rest = _length((text for text in self._kept() if text.weight != _VITAL), _SHORTEST_CUT, 0)
        share = max(self._max_chars, rest) // 4
        turns = [each for each in self._entries if each.step.role == "user" and each.number not in self._ending]
        lengths = [_length(self._steps[turn.number], _SHORTEST_CUT, _READABLE_CUT) for turn in turns]
        over = sum(lengths) - max(share, max(lengths, default=0))
        self._drop(sorted(turns, key=self._worth), _SHORTEST_CUT, _READABLE_CUT, at_most=over)
        return self._vital_cut(max(self._max_chars - rest - self._gaps_length(), share))

    def _vital_cut(self, room: int) -> int:
        vital = [text for text in self._kept() if text.weight == _VITAL]
        return _largest(_READABLE_CUT, _READABLE_CUT * _VITAL, room, lambda cut: _length(vital, _SHORTEST_CUT, cut))

    def _kept(self) -> list[_Text]:
        kept = (self._steps[entry.number] for entry in self._entries if not entry.is_dropped)
        return [*self._fixed, *(text for texts in kept for text in texts)]

    def _gaps_length(self) -> int:
        dropped = {entry.number for entry in self._entries if entry.is_dropped}
        return self._gap_length * sum(number - 1 not in dropped for number in dropped)

    def _excess(self, cut: int, vital_cut: int) -> int:
        return _length(self._kept(), cut, vital_cut) + self._gaps_length() - self._max_chars


def _length(texts: Iterable[_Text], cut: int, vital_cut: int) -> int:
    return sum(text.length(cut, vital_cut) for text in texts)


def _largest(least: int, most: int, room: int, length: Callable[[int], int]) -> int:
    """The largest cut from `least` to `most` whose length is within `room`, or else `least`."""
    return least + bisect_right(range(least + 1, most + 1), room, key=length)
