import csv
import json
import random
import re
import shutil
from pathlib import Path

import pytest

from kappaloop import Project
from kappaloop.core.form import Form
from kappaloop.core.label import Abstention
from kappaloop.core.ledger import Showing, mark
from kappaloop.core.pair import Pair, PairSide
from kappaloop.store.forgotten import record_forgotten
from kappaloop.store.store import open_store
from tests.support.records import read_lines, record, write, write_records
from tests.support.study import newest_sample, scoring, stored_answers, stored_labels

HEADER = "trace_id,judge,annotator,score,comment\n"
STORE = Path(".kappaloop/store.db")


@pytest.fixture
def study(server, sweep):
    """Sweep 120 runs, and give their levels. The judge is a level off on some."""
    rng = random.Random(0)
    levels = {f"t{number}": rng.choice([1, 2, 4, 4, 5, 5]) for number in range(120)}
    server.answer = scoring([min(5, max(1, level + rng.choice([-2, 0, 0, 0, 1]))) for level in levels.values()])
    write_records(record(name, group=f"g{number // 2}") for number, name in enumerate(levels))
    sweep("--judge plan_quality")
    return levels


@pytest.fixture
def few(sweep):
    write_records(record(name) for name in "abcdef")
    sweep("--judge plan_quality")


def fill_in(cli, levels, *options, annotator="first", store=STORE):
    """Export a sheet, and fill it in. It is not imported."""
    sheet = Path(f"{annotator}.csv")
    sheet.unlink(missing_ok=True)
    cli(f"labels export {sheet} --annotator {annotator} --store {store}", *options)
    with sheet.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    with sheet.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"score": levels[row["trace_id"]]} if row["judge"] else row for row in rows)
    return sheet


def label(cli, rows, *options):
    write("labels.csv", HEADER + "".join(f"{name},plan_quality,{rest}\n" for name, rest in rows.items()))
    return cli("labels import labels.csv", *options)


@pytest.mark.parametrize("imports_first", [False, True])
def test_a_deleted_store_gives_the_same_calibration_again(cli, sweep, study, imports_first):
    for size in (20, 25, 15):
        cli(f"sample --size {size}")
        cli("labels import", fill_in(cli, study))
    drawn = [item.member.trace_id for item in newest_sample().items]
    second = {name: 6 - level for name, level in study.items()} | {drawn[0]: "skip"}
    cli("labels import", fill_in(cli, second, "--twice", annotator="second"))
    cli("labels import", fill_in(cli, study, "--adjudicate --limit 3", annotator="third"))
    cli(f"labels set {drawn[-1]} --annotator first --score 3 --blind")
    cli(f"labels set {drawn[-2]} --annotator first --withdraw")
    before = cli("calibrate --json").json["judges"]
    assert before[0]["kappa"] != cli("calibrate --uniform --replace --json").json["judges"][0]["kappa"]
    answers, sample = set(stored_answers()), newest_sample()
    cli("labels save kept.jsonl")
    assert "claim" not in Path("kept.jsonl").read_text().casefold()

    shutil.rmtree(".kappaloop")
    shutil.rmtree("calibration", ignore_errors=True)
    if imports_first:
        assert "count once their runs are swept" in cli("labels import kept.jsonl").out
    sweep("--judge plan_quality")
    cli("labels import kept.jsonl --json").shows(notes=[], samples_added=int(not imports_first))
    assert (set(stored_answers()), newest_sample()) == (answers, sample)
    cli("labels save again.jsonl")
    assert Path("again.jsonl").read_text() == Path("kept.jsonl").read_text()
    assert cli("calibrate --json").json["judges"] == before


def test_two_teammates_who_each_drew_a_sample_1_keep_both_and_their_open_sheets(cli, sweep, study):
    sweep("--judge plan_quality --store other.db")
    cli("sample --size 60")
    cli("sample --size 40 --uniform --store other.db")
    mine = fill_in(cli, study)
    theirs = fill_in(cli, study, annotator="second", store="other.db")
    cli("labels import --store other.db", theirs)
    cli("labels save theirs.jsonl --store other.db")

    said = cli("labels import theirs.jsonl").out
    assert "This store's sample 1 is now sample 2." in said
    assert "Samples 1, 2 were drawn apart" in said
    cli("labels import --json", theirs).shows(imported=0, already_stored=40)
    cli("labels import --json", mine).shows(imported=60)
    assert {(each.annotator, each.sample) for each in stored_labels()} == {("second", 1), ("first", 2)}
    cli("sample --size 5 --json").shows(sample=2, size=65)


def test_a_project_is_pulled_into_its_own_sample_where_two_samples_share_keys(cli, sweep, few):
    sweep("--judge plan_quality --store other.db")
    for store, key, options in ((STORE, "fmine", ""), (Path("other.db"), "ftheirs", "--uniform")):
        cli(f"sample --size 6 --store {store}", options)
        with open_store(store) as opened:
            opened.put_form(Form(key=key, sample=1, adjudication=False, url="http://127.0.0.1:1", project=1))
    key = newest_sample().items[0].key
    cli("labels save theirs.jsonl --store other.db")
    cli("labels import theirs.jsonl")
    result = [{"from_name": "plan_quality", "value": {"choices": ["4"]}}]
    tasks = [
        {"id": 1, "data": {"form": form, "item": key}, "annotations": [{"id": 1, "email": form, "result": result}]}
        for form in ("fmine", "ftheirs")
    ]
    cli("labels import", write("export.json", json.dumps(tasks)))
    with open_store(STORE) as store:
        uniform = {sample.number: sample.uniform for sample in store.samples()}
    assert {each.annotator: uniform[each.sample] for each in stored_labels()} == {"fmine": False, "ftheirs": True}


def test_an_older_file_does_not_undo_a_newer_answer_and_a_new_label_is_one_new_line(cli, few):
    label(cli, {"a": "first,4,", "c": "first,4,"})
    cli("labels save old.jsonl")
    label(cli, {"b": "first,4,"})
    cli("labels save new.jsonl")
    assert [line for line in read_lines("new.jsonl") if line.get("trace_id") != "b"] == read_lines("old.jsonl")
    label(cli, {"a": "first,2,"})
    problem = "first on a, plan_quality: the store had 2 and the file has 4. Kept: 2."
    cli("labels import old.jsonl --json").shows(imported=0, problems=[problem])


def test_labels_on_a_run_with_other_content_are_kept_and_named(cli, sweep, few):
    label(cli, {"a": "first,4,", "b": "first,4,"})
    cli("labels save kept.jsonl")
    shutil.rmtree(".kappaloop")
    write_records([record("a", output="closed"), record("b")])
    sweep("--judge plan_quality")
    assert "swept here with other content: 1." in " ".join(cli("labels import kept.jsonl").out.split())
    assert len(stored_labels()) == 2


def test_saving_loses_nothing_that_the_file_holds(cli, sweep, few):
    label(cli, {"a": "first,4,"})
    assert "is not a file of saved labels" in cli("labels save labels.csv", expect=2).err
    cli("labels save kept.jsonl")
    label(cli, {"a": "first,5,"})
    cli("labels save kept.jsonl")
    sweep("--judge plan_quality --store other.db")
    assert "holds more than this store (answers: 1)" in cli("labels save kept.jsonl --store other.db", expect=2).err
    cli("labels save kept.jsonl --store other.db --replace --json").shows(labels=0)


def test_comments_are_redacted_in_the_file_and_stay_whole_in_the_store(cli, few):
    label(cli, {"a": "first,4,account 12345 is wrong\u2028é"})
    write("kappaloop.yaml", "settings: {redact: ['\\d+']}")
    cli("labels save kept.jsonl")
    assert "account [redacted 1] is wrong" in Path("kept.jsonl").read_text()
    cli("labels import kept.jsonl --json").shows(imported=0, problems=[])
    assert stored_labels()[0].comment == "account 12345 is wrong\u2028é"
    cli("labels import kept.jsonl --store other.db")
    cli("labels save again.jsonl --store other.db")
    assert Path("again.jsonl").read_text() == Path("kept.jsonl").read_text()


def test_a_procedure_stays_out_of_the_file_and_comes_back_from_the_sweep(cli, sweep):
    write_records([record("a")])
    write("policy.md", "Never refund a claim twice.")
    sweep("--judge policy_adherence --procedure policy.md")
    cli("sample")
    sample = newest_sample()
    assert sample.procedures
    cli("labels save kept.jsonl")
    assert "refund a claim" not in Path("kept.jsonl").read_text()
    shutil.rmtree(".kappaloop")
    assert "a procedure whose text this store lacks" in cli("labels import kept.jsonl").out
    sweep("--judge policy_adherence --procedure policy.md")
    cli("labels import kept.jsonl --json").shows(notes=[])
    assert newest_sample() == sample


def test_a_forgotten_run_stays_forgotten_until_it_is_swept_again(cli, sweep, few):
    cli("sample --size 6")
    label(cli, {"a": "first,4,private", "b": "first,4,"})
    with open_store(STORE) as store:
        baseline, candidate = (PairSide(trace_id=each.id, trace_hash=each.hash) for each in store.trace_entries()[:2])
        pair = Pair(baseline=baseline, candidate=candidate, task="")
        about = {"trace_id": pair.key, "trace_hash": pair.hash, "judge": "plan_quality", "of_pair": True}
        store.put_pairs([pair])
        store.put_answers(
            [Abstention(why="cannot_tell", annotator="first", origin="f/1/1", comment="private", **about)]
        )
    answers, sample = set(stored_answers()), newest_sample()
    cli("labels save kept.jsonl")
    shutil.rmtree(".kappaloop")
    with open_store(STORE, create=True) as store, store.engine.begin() as connection:
        record_forgotten(connection, ["a"])

    assert "their runs were forgotten: 2." in cli("labels import kept.jsonl").out
    shutil.copy("kept.jsonl", "later.jsonl")
    cli("labels save later.jsonl --json").shows(labels=1, abstentions=0)
    assert not re.search('private|"a"', Path("later.jsonl").read_text())
    sweep("--judge plan_quality")
    cli("labels import kept.jsonl")
    assert (set(stored_answers()), newest_sample()) == (answers, sample)


def test_the_record_of_what_was_shown_outlives_the_store(cli, sweep, few):
    with open_store(STORE) as store:
        store.ledger.put(Showing(judge="plan_quality", runs=(mark("a"),), is_reveal=False, at=1.0))
    Project().save_labels("kept.jsonl")
    shutil.rmtree(".kappaloop")
    sweep("--judge plan_quality")
    Project().import_labels("kept.jsonl")
    assert "has been shown" in cli("labels set a --annotator first --score 2 --blind", expect=2).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"kappaloop_labels": 1', '"kappaloop_labels": 2', "line 1: this release cannot read format 2"),
        ('"level": 4', '"level": 9', "line 3: a label has either"),
        ('"level": 4', '"levle": 4', "line 3: unknown key 'levle'"),
        ('"level": 4', '"level": 4, "updated_at": NaN', "line 3: a number is not finite"),
        ('"annotator": "first", ', "", "line 3: annotator: this key is missing"),
        ('"position": 2,', '"position": 3,', "line 4: this sample has 6 members, but some"),
        ('"rounds": [6]', '"rounds": [7]', "line 4: this sample's `rounds`"),
        ('"identity": "', '"identity": "x', "line 4: this sample has 6 members"),
        ('{"kind": "label"', '<<<<<<< HEAD\n{"kind": "label"', "line 3: this is a conflict from version control"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(cli, few, old, new, message):
    cli("sample --size 6")
    label(cli, {"a": "first,4,"})
    cli("labels save kept.jsonl")
    write("kept.jsonl", Path("kept.jsonl").read_text().replace(old, new))
    assert message in " ".join(cli("labels import kept.jsonl --store other.db", expect=2).err.split())
    assert not Path("other.db").exists()


def test_labels_move_to_postgresql_and_back(cli, sweep, few, database):
    cli("sample --size 6")
    label(cli, {"a": "first,4,", "b": "second,skip,"})
    cli("labels save kept.jsonl")
    sweep(f"--judge plan_quality --store {database}")
    cli(f"sample --size 6 --uniform --store {database}")
    label(cli, {"c": "third,2,"}, f"--store {database}")
    cli(f"labels import kept.jsonl --store {database} --json").shows(imported=1, samples_added=1)
    cli(f"labels save both.jsonl --store {database}")
    cli("labels import both.jsonl --json").shows(imported=1, samples_added=1)
    cli("labels save kept.jsonl")
    assert Path("kept.jsonl").read_text() == Path("both.jsonl").read_text()


def test_a_sample_is_still_known_after_forget_has_taken_a_run_out(cli, few):
    cli("sample --size 4")
    gone, kept = (item.member.trace_id for item in newest_sample().items[:2])
    label(cli, {gone: "first,4,private", kept: "first,4,"})
    cli("labels save kept.jsonl")
    cli(f"forget --id {gone} --yes")
    sample = newest_sample()
    cli("labels import kept.jsonl --json").shows(imported=0, samples_added=0)
    assert newest_sample() == sample
    cli("labels save kept.jsonl --json").shows(labels=1)
    assert "private" not in Path("kept.jsonl").read_text()
