"""Boxes that an annotator ticks under the parts of a run, to say where it went wrong."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter

from kappaloop.annotation.marking import DECISIVE
from kappaloop.annotation.reading import Part
from kappaloop.annotation.studio.hotkeys import NO_HOTKEY, box_keys
from kappaloop.core.digest import digest
from kappaloop.core.rubric import Rubric


@dataclass(frozen=True, kw_only=True)
class Marking:
    """One set of boxes for one question. `column` is where a label file would have the numbers that were ticked.

    `number` says which number a part's box stands for, or None if the part has no box. `caption` has a place for the
    number. A set that `is_single` takes one tick, and has no keys.
    """

    judge: str
    column: str
    number: Callable[[Part], int | None]
    caption: str
    is_single: bool = False

    @property
    def control(self) -> str:
        return f"{self.column}_{self.judge}"

    @property
    def field(self) -> str:
        """The field of a task that lists the boxes. Its name must be ASCII, which a judge's need not be."""
        return f"boxes_{digest(self.control)[:8]}"


def topic_of(judge: str) -> str:
    return judge.replace("_", " ")


def markings(rubrics: Mapping[str, Rubric]) -> list[Marking]:
    found = []
    for judge, rubric in rubrics.items():
        unit = rubric.judged
        number = attrgetter(unit.name)
        if unit.column:
            caption = f"{unit.name.title()} {{}} fails on {topic_of(judge)}"
            found.append(Marking(judge=judge, column=unit.column, number=number, caption=caption))
        if unit.has_decisive:
            found.append(
                Marking(judge=judge, column=DECISIVE, number=number, caption="Step {} was decisive", is_single=True)
            )
    return found


def boxes(rubrics: Mapping[str, Rubric], asks: Sequence[str], steps: Sequence[Part]) -> dict[str, list[dict[str, str]]]:
    """The fields that list a task's boxes. A question that the task does not ask has none."""
    every = markings(rubrics)
    with_keys = [marking.control for marking in every if not marking.is_single]
    keys = dict(zip(with_keys, box_keys(rubrics, len(with_keys)), strict=True))
    return {
        marking.field: _boxes(marking, keys.get(marking.control, ()), steps) if marking.judge in asks else []
        for marking in every
    }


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
