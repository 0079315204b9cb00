"""Importing the labels that people gave on each platform."""

import time

import pytest

from kappaloop import Project
from kappaloop.store.store import open_store
from tests.support.platforms import Run


def stored():
    with open_store(Project(".")._workspace().store_path) as store:
        return sorted((each.trace_id, each.said, each.queued, each.saw_verdict) for each in store.answers())


@pytest.fixture
def swept(host, sweep):
    ids = host.record(Run("A1"), Run("A2"), Run("A3"))
    sweep()
    return ids


def test_labels_enter_no_figure_unless_they_are_said_to_be_a_random_sample(host, swept, on_platform, cli):
    for trace_id, level in zip(swept, (1, 3, 2), strict=True):
        host.label(trace_id, "plan_quality", level, "first-labeller")
    first = on_platform("labels import")
    assert first.json["imported"] == 3
    assert "--random-sample" in first.err
    assert "no random sample" in cli("calibrate", expect=None).err + cli("calibrate", expect=None).out

    on_platform("labels import", "--random-sample")
    assert stored() == sorted((each, level, False, False) for each, level in zip(swept, "132", strict=True))
    assert cli("calibrate --json").json["judges"][0]["n"] == 3
    on_platform("labels import", "--random-sample").shows(imported=0, already_stored=3)


def test_a_label_is_not_blind_if_the_verdict_was_there_first(host, swept, sweep, on_platform):
    before, changed, after = swept
    host.label(before, "plan_quality", 3, "first-labeller")
    host.label(changed, "plan_quality", 1, "first-labeller")
    on_platform("labels import", "--random-sample")
    time.sleep(0.01)
    sweep("--write-back")
    time.sleep(0.01)
    host.label(changed, "plan_quality", 3, "first-labeller")
    host.label(after, "plan_quality", 2, "first-labeller")
    # A new version replaces the scores, which must not make the labels look older than the verdicts.
    time.sleep(0.01)
    sweep("--write-back --max-trace-chars 9000")

    assert "decide nothing (if no verdict prompted them, import again with --blind): 2" in " ".join(
        on_platform("labels import", "--random-sample").json["notes"]
    )
    expected = [(before, "3", False), (changed, "1", False), (changed, "3", True), (after, "2", True)]
    assert stored() == sorted((name, said, False, saw) for name, said, saw in expected)
    on_platform("labels import", "--random-sample")
    assert len(stored()) == 4


def test_a_score_with_another_name_and_other_words_is_mapped(host, swept, on_platform):
    host.label(swept[0], "Good plan?", "thumbs up", "first-labeller")
    assert "Good plan? (1)" in on_platform("labels import", expect=2).err
    named = "--human 'plan_quality=Good plan?'"
    assert "--word" in on_platform("labels import", named, expect=2).err
    on_platform("labels import", named, "--word 'thumbs up=pass'")
    assert stored() == [(swept[0], "pass", True, False)]


def test_verdicts_are_not_imported_and_unswept_runs_are_counted(host, swept, sweep, on_platform):
    sweep("--write-back")
    (unswept,) = host.record(Run("B1"))
    host.label(unswept, "plan_quality", 3, "first-labeller")
    on_platform("labels import").shows(imported=0, unknown_traces=1)
