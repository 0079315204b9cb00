"""Where a list in a model's text ends, with its notes, sub-items and sub-headings."""

import re
from collections.abc import Sequence

from kappaloop.traces.plans.wording import ITEM

_HEADING = re.compile(r"(#{1,6}) ")
_TITLE = re.compile(r"#{1,6} .*|\*\*[^*]{1,80}\*\*:?\s*|[A-Z]\w*(?: \w+)?:\s*")
_CONTINUATION = re.compile(r"(?:If|Then|After|Once|Otherwise|Finally)\b")
_LONGEST_NOTE = 30


def heading_level(line: str) -> int:
    """1 for "# Title", and 0 for a line that is no heading."""
    return len(heading[1]) if (heading := _HEADING.match(line)) else 0


def is_title(line: str) -> bool:
    return bool(_TITLE.fullmatch(line))


def item_number(line: str) -> int | None:
    item = ITEM.match(line)
    return int(number) if item and (number := item["named"] or item["number"]) else None


def end_of_list(lines: Sequence[str], start: int, *, is_grouped: bool = False) -> int:
    """The index after the last line of the list whose first item is at `start`.

    Other text is a note inside the list if the list goes on after it. `is_grouped` says that the items stand under
    titles, so that another title goes on too.
    """
    end = start + 1
    number = item_number(lines[start])
    has_notes = False
    for index in range(end, len(lines)):
        line = lines[index]
        if not line.strip():
            continue
        is_item = bool(ITEM.match(line))
        note = [each for each in lines[end:index] if each.strip()]
        if len(note) > _LONGEST_NOTE or index - end > 3 * _LONGEST_NOTE:
            break
        if (
            heading_level(line)
            and item_number(line) == 1
            and number
            and not (is_grouped or heading_level(lines[start]))
        ):
            break  # The work on the first step.
        if note and is_item and not line[0].isspace():
            own_number = item_number(line)
            if number is not None:
                # Markdown lets every item be 1.
                goes_on = own_number == number + 1 or (own_number == number == 1 and not _introduces(note[-1]))
            else:
                goes_on = bool(_CONTINUATION.match(note[0])) or (index - end == len(note) and not _introduces(note[-1]))
            if goes_on or (is_grouped and is_title(note[0])):
                has_notes = has_notes or not is_title(note[0])
                note = []
            elif own_number is not None or number is None:
                break
        if not note and (is_item or line[0].isspace()):
            end = index + 1
            number = number if line[0].isspace() or number is None else item_number(line) or number
    return _end_of_last_note(lines, end) if has_notes else end


def _introduces(line: str) -> bool:
    return line.rstrip(" *\r").endswith(":") or is_title(line)


def _end_of_last_note(lines: Sequence[str], end: int) -> int:
    """Where the other items have notes, the paragraph under the last one is its note."""
    start = end + 1 if is_title(lines[end - 1]) and end < len(lines) and not lines[end].strip() else end
    for index in range(start, len(lines)):
        if not lines[index].strip() or heading_level(lines[index]):
            return index
    return len(lines)
