"""Labels that were given before a rubric's levels changed in meaning."""

from pathlib import Path

import pytest
import yaml

from kappaloop.judges.definitions import Catalogue
from kappaloop.store.store import open_store
from kappaloop.workflows.label_pool import pools_of
from kappaloop.workflows.workspace import Workspace
from tests.support.records import record, write, write_records

RELEASED_VERSIONS = {
    "plan_quality": "8c30fc5cf0dfb8113c6c9cfabced83ac",
    "plan_adherence": "189a8b963824f0dd3027733bc5e103dc",
    "reasoning_coherence": "af6ebeca14f86298f717cab74a6b5a1b",
}
CARRIED_OVER = "Labels that count as pass or fail, since the rubric's levels meant something else"
LABELS = "trace_id,judge,annotator,score\na,{0},first,4\nb,{0},first,3\n"


@pytest.fixture(autouse=True)
def _runs():
    write_records([record("a"), record("b")])


def pin_released_levels(name):
    (levels,) = Catalogue(Path()).definition_of(name).earlier_levels
    return write(f"judges/{name}.yaml", yaml.safe_dump({"levels": [level.model_dump() for level in levels]}))


def pool_of_the_swept_judge():
    workspace = Workspace.at(Path())
    with open_store(workspace.store_path) as store:
        (pool,) = pools_of(workspace, store, store.current_judges())
    return {trace_id: (each.level, each.passed) for trace_id, each in pool.consensus.items()}, " ".join(pool.notes)


@pytest.mark.parametrize(("name", "version"), RELEASED_VERSIONS.items())
def test_they_count_in_full_for_the_old_judge_and_as_pass_or_fail_for_the_new(cli, sweep, name, version):
    pinned = pin_released_levels(name)
    assert Catalogue(Path()).rubric(name).version == version
    sweep(f"--judge {name}")
    cli("labels import", write("labels.csv", LABELS.format(name)))
    pinned.unlink()
    assert pool_of_the_swept_judge() == ({"a": (4, True), "b": (3, False)}, "")

    sweep(f"--judge {name}")
    assert cli("labels import labels.csv --json").json["imported"] == 0
    assert pool_of_the_swept_judge() == ({"a": (None, True), "b": (None, False)}, f"{CARRIED_OVER}: 2.")

    cli("labels import", write("labels.csv", LABELS.format(name).replace(",3", ",2")))
    assert pool_of_the_swept_judge() == ({"a": (None, True), "b": (2, False)}, f"{CARRIED_OVER}: 1.")


def test_a_file_is_read_on_the_levels_that_the_store_was_swept_with(cli, sweep):
    pinned = pin_released_levels("plan_quality")
    sweep("--judge plan_quality")
    pinned.unlink()
    cli("labels import", write("labels.csv", LABELS.format("plan_quality")))
    assert pool_of_the_swept_judge() == ({"a": (4, True), "b": (3, False)}, "")


def test_labels_on_the_new_levels_count_as_pass_or_fail_for_the_old_judge(cli, sweep):
    sweep("--judge plan_quality")
    cli("labels import", write("labels.csv", LABELS.format("plan_quality")))
    pin_released_levels("plan_quality")
    sweep("--judge plan_quality")
    assert pool_of_the_swept_judge() == ({"a": (None, True), "b": (None, False)}, f"{CARRIED_OVER}: 2.")


@pytest.mark.parametrize(("is_declared", "levels"), [(True, [None, None]), (False, [4, 3])])
def test_a_project_says_whether_an_edit_changed_what_its_levels_mean(cli, sweep, is_declared, levels):
    before, after = ({score: f"{word} {score}." for score in range(1, 6)} for word in ("Count", "Cost"))
    write("judges/tidy.yaml", yaml.safe_dump({"question": "Tidy?", "levels": before}))
    sweep("--judge tidy")
    cli("labels import", write("labels.csv", LABELS.format("tidy")))
    declared = {"earlier_levels": [before]} if is_declared else {}
    write(
        "judges/tidy.yaml", yaml.safe_dump({"question": "Neat?", "reworded_from": "Tidy?", "levels": after} | declared)
    )
    sweep("--judge tidy")
    assert pool_of_the_swept_judge()[0] == {"a": (levels[0], True), "b": (levels[1], False)}
