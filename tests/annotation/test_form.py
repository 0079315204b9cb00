from pathlib import Path
from xml.etree.ElementTree import fromstring

from kappaloop.annotation.assignments import Assignment
from kappaloop.annotation.reading import page_of, step_parts
from kappaloop.annotation.studio.form import label_config
from kappaloop.annotation.studio.marks import boxes
from kappaloop.annotation.studio.task_data import task_data
from kappaloop.core.rubric import Rubric
from kappaloop.core.sample import Item, Member
from kappaloop.judges.definitions import BUILTIN_JUDGES, Catalogue
from tests.support.records import trace


def rubric_on(scale):
    return Rubric(
        question="Good?", levels=[{"score": n, "description": f"Level {n}."} for n in scale], pass_level=scale[1]
    )


def hotkeys(rubrics):
    form = fromstring(label_config("key", rubrics, adjudication=False))
    return [
        {choice.get("alias"): choice.get("hotkey") for choice in each} for each in form.iter("Choices") if len(each)
    ]


def test_a_judge_may_be_named_like_a_data_field():
    item = Item(key="k", member=Member(trace_id="t1", trace_hash="", stratum=0, asks=()), sample=1, round=1)
    fields = {*task_data("key", page_of(Assignment(item, ()), trace(), []), {}), "dispute", "id", "annotator"}
    form = fromstring(
        label_config("key", dict.fromkeys([*fields, "plan", "comment"], rubric_on([0, 1])), adjudication=True)
    )
    names = [element.get("name") for element in form.iter() if element.get("name")]
    assert len(names) == len(set(names))
    assert fields.isdisjoint(names)


def test_each_question_has_a_row_of_keys_and_a_digit_is_its_own_level():
    builtin = hotkeys({name: Catalogue(Path()).rubric(name) for name in BUILTIN_JUDGES})
    assert ["".join(keys.values()) for keys in builtin] == ["543210", "trewqy", "gfdsah", "xzc"]
    assert hotkeys({"a": rubric_on([0, 1, 2])}) == [{"2": "2", "1": "1", "0": "0", "cannot_tell": "9"}]
    assert not any(key.isdigit() for key in hotkeys({"a": rubric_on([-1, 0, 1])})[0].values())


def test_no_key_serves_two_answers_or_boxes_and_each_box_stands_at_its_call():
    rubrics = {name: Catalogue(Path()).rubric(name) for name in (*BUILTIN_JUDGES, "tool_selection")}
    rubrics["größe"] = rubrics["tool_selection"]
    steps = list(step_parts(trace(arguments=[{"n": n} for n in range(40)])))
    fields = boxes(rubrics, list(rubrics), steps)
    keys = [box["hotkey"] for each in fields.values() for box in each]
    keys = [key for key in [*keys, *(key for each in hotkeys(rubrics) for key in each.values())] if key != "f19"]
    assert len(keys) == len(set(keys))
    assert [each[0]["hotkey"] for each in fields.values()] == ["shift+1", "alt+1", "alt+shift+1"]
    assert all(map(str.isascii, fields))
    for each in fields.values():
        places = [int(box["style"].split()[1].rstrip(";")) for box in each]
        assert [steps[place].call for place in places] == [int(box["alias"]) for box in each] == list(range(1, 41))
    assert not any(boxes(rubrics, ["plan_quality"], steps).values())
