from dataclasses import replace

import krippendorff
import numpy as np
import pytest

from kappaloop.annotation.conduct import conduct_of_each
from kappaloop.annotation.consensus import one_each
from kappaloop.core.label import Abstention, Label
from tests.support.records import write
from tests.support.study import scoring, write_study


def import_levels(cli, **by_annotator):
    rows = [
        f"t{n},plan_quality,{name},{level}\n" for name, levels in by_annotator.items() for n, level in levels.items()
    ]
    cli("labels import", write("given.csv", "trace_id,judge,annotator,score\n" + "".join(rows)))


def test_progress_disagreements_and_alpha_for_three_annotators(cli, sweep):
    write_study([None] * 10)
    sweep("--judge plan_quality")
    cli("sample --size 10")
    assert "0 of 10 in sample 1" in cli("labels status").out
    table = {"a": [5, 5, 1, 1, 5, 1, "cannot tell"], "b": [5, 4, 2, 4, 5], "c": [5, 2, 2]}
    import_levels(cli, **{name: dict(enumerate(levels)) for name, levels in table.items()})
    status = cli("labels status --json")
    (judge,) = status.json["judges"]
    assert [judge[key] for key in ("drawn", "labelled", "labelled_twice", "unanswered", "disputed")] == [10, 6, 5, 1, 2]
    assert [(pair["annotators"], pair["kappa"]["n"]) for pair in judge["pairs"]] == [
        (["a", "b"], 5),
        (["a", "c"], 3),
        (["b", "c"], 3),
    ]
    passes = [[1, 1, 0, 0, 1], [1, 1, 0, 1, 1], [1, 0, 0, np.nan, np.nan]]
    assert judge["alpha"]["value"] == pytest.approx(krippendorff.alpha(passes, level_of_measurement="nominal"))
    assert [(each["labels"], each["cannot_tell"]) for each in status.json["annotators"]] == [(6, 1), (5, 0), (3, 0)]
    assert "labels push --adjudicate" in status.err
    assert "Compared with a second person" in cli("calibrate --verbose").out


def test_drawing_what_status_advises_settles_a_good_judge(cli, sweep, server):
    truth = [1 if n % 3 == 0 else 5 for n in range(240)]
    write_study([None] * 240)
    server.answer = scoring([6 - level if n % 20 == 0 else level for n, level in enumerate(truth)])
    sweep("--judge plan_quality")
    size, rounds = 16, 0
    while size:
        numbers = [int(name[1:]) for name in cli(f"sample --size {size} --json").json["trace_ids"]]
        import_levels(cli, a={n: truth[n] for n in numbers})
        (judge,) = cli("labels status --json").json["judges"]
        size, rounds = judge["more_traces"], rounds + 1
    assert (judge["trust"], judge["more_labels"]) == ("trusted", 0)
    assert 1 < rounds <= 5


def labels(annotator, levels, seconds):
    shared = {"trace_hash": "", "judge": "j", "origin": "", "rubric_version": "", "scale": (1, 5), "seconds": seconds}
    return [Label(trace_id=str(n), annotator=annotator, level=level, **shared) for n, level in enumerate(levels)]


def test_fast_and_constant_annotators_are_flagged():
    varied = [1, 5] * 6
    found = conduct_of_each([*labels("a", varied, 40), *labels("b", varied, 1.5), *labels("c", [5] * 12, None)])
    assert [(each.too_fast, each.one_answer) for each in found] == [(False, []), (True, []), (False, ["j"])]


def test_a_run_of_passes_is_no_sign_where_nearly_everything_passes():
    found = conduct_of_each([*labels("a", [5] * 48 + [1] * 2, 40), *labels("b", [5] * 12, 40)])
    assert [each.one_answer for each in found] == [[], []]


def test_a_corrected_label_counts_once_and_a_withdrawn_one_not_at_all():
    first, second, third = labels("a", [1, 1, 1], 40)
    about = {"trace_hash": "", "judge": "j", "annotator": "a", "origin": "later", "is_correction": True}
    changes = [replace(first, level=5, saw_verdict=True, **about), Abstention(trace_id="1", why="withdrawn", **about)]
    (found,) = conduct_of_each(one_each([first, second, third, *changes]))
    assert (found.labels, found.corrected, found.after_verdict, found.withdrawn, found.skipped) == (2, 1, 1, 1, 0)


def test_status_does_not_advise_growing_a_sample_that_a_newer_one_has_closed(cli, sweep, server):
    truth = [1 if n % 3 == 0 else 5 for n in range(120)]
    write_study([None] * 120)
    server.answer = scoring(truth)
    sweep("--judge plan_quality")
    numbers = [int(name[1:]) for name in cli("sample --size 12 --json").json["trace_ids"]]
    import_levels(cli, a={n: truth[n] for n in numbers})
    assert cli("labels status --json").json["judges"][0]["draw_more"].startswith("kappaloop sample --size")
    cli("sample --new")
    status = cli("labels status --json")
    assert [status.json["judges"][0][key] for key in ("sample", "newer_sample", "draw_more")] == [1, 2, None]
    assert "labels push --sample 2" in " ".join(status.err.split())
