"""Boxes that an annotator ticks under the parts of a run, to say where it went wrong."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter

from kappaloop.annotation.reading import Part
from kappaloop.annotation.studio.hotkeys import NO_HOTKEY, box_keys
from kappaloop.core.digest import digest
from kappaloop.core.rubric import Rubric


@dataclass(frozen=True, kw_only=True)
class Marking:
    """One set of boxes for one question. Its worst answer needs a tick, and its best allows none.

    `number` says which number a part's box stands for, or None if the part has no box. `control` receives the numbers
    that were ticked. `caption` has a place for the number.
    """

    judge: str
    control: str
    number: Callable[[Part], int | None]
    caption: str
    if_missing: str
    if_needless: str

    @property
    def field(self) -> str:
        """The field of a task that lists the boxes. Its name must be ASCII, which a judge's need not be."""
        return f"boxes_{digest(self.control)[:8]}"


def calls_control(judge: str) -> str:
    return f"wrong_calls_{judge}"


def markings(rubrics: Mapping[str, Rubric]) -> list[Marking]:
    return [_wrong_calls(judge) for judge, rubric in rubrics.items() if rubric.unit == "call"]


def boxes(rubrics: Mapping[str, Rubric], asks: Sequence[str], steps: Sequence[Part]) -> dict[str, list[dict[str, str]]]:
    """The fields that list a task's boxes. A question that the task does not ask has none."""
    every = markings(rubrics)
    return {
        marking.field: _boxes(marking, keys, steps) if marking.judge in asks else []
        for marking, keys in zip(every, box_keys(rubrics, len(every)), strict=True)
    }


def _wrong_calls(judge: str) -> Marking:
    topic = judge.replace("_", " ")
    return Marking(
        judge=judge,
        control=calls_control(judge),
        number=attrgetter("call"),
        caption=f"Call {{}} fails on {topic}",
        if_missing=f"Tick the box under each call that fails on {topic}.",
        if_needless=f"A call is ticked as failing on {topic}. Clear its box, or change the answer.",
    )


def _boxes(marking: Marking, keys: Sequence[str], steps: Sequence[Part]) -> list[dict[str, str]]:
    # Where parts share a number, the box goes under the last of them.
    places = {number: place for place, number in enumerate(map(marking.number, steps)) if number is not None}
    found = []
    for (number, place), key in zip(places.items(), chain(keys, repeat(NO_HOTKEY)), strict=False):
        # All boxes of a set are one control, which follows the steps. `order` moves each under its own part.
        # A box can have no class, so form.css tells by its cursor that it has no key to show.
        style = f"order: {place}" + ("; cursor: pointer" if key == NO_HOTKEY else "")
        found.append({"value": marking.caption.format(number), "alias": str(number), "hotkey": key, "style": style})
    return found
