"""What `forget` selects, and what it takes along. Labels and scores are known by construction."""

import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from kappaloop import Project
from kappaloop.core.label import Label
from kappaloop.monitoring.incidents import Incident
from kappaloop.monitoring.judge_drift import Anchor, JudgeAnswer, Watch
from kappaloop.store import tables
from kappaloop.store.forgotten import forgotten_among
from tests.support.forgetting import (
    STORE,
    bytes_of,
    numbers_in,
    opened,
    quoting,
    rows_of,
    run,
    word,
    write_labels,
    write_runs,
)
from tests.support.model_server import score
from tests.support.records import agent, result, user, write, write_records
from tests.support.study import newest_sample

JUDGE = "--judge plan_quality"


@pytest.fixture
def swept(sweep, server):
    def swept(count, options=""):
        server.answer = quoting
        write_runs(count)
        sweep(JUDGE, options)

    return swept


def stored_ids():
    with opened() as store:
        return [entry.id for entry in store.trace_entries()]


def test_python_forgets_without_asking(swept):
    swept(3)
    first, *others = stored_ids()
    assert Project().forget(ids=first).ids == [first]
    assert stored_ids() == others


def test_verdicts_on_each_expected_answer_that_a_run_has_had_go_with_it(cli, sweep, server):
    server.answer = quoting
    for wording in ("", " Corrected."):
        write_records(run(number) | {"expected": word(number) + wording} for number in (1, 2))
        sweep("--judge answer_correctness")
    assert cli("forget --yes --json --id", stored_ids()[0]).json["removed"]["verdicts"] == 2
    assert numbers_in(bytes_of()) == {2}


@pytest.mark.parametrize(
    ("selector", "message"),
    [("--where custmer=acme", "has the key"), ("--where customer=Acme", "Letter case"), ("--before 6m", "or months")],
)
def test_a_script_with_a_slip_does_not_look_successful(cli, swept, selector, message):
    swept(2)
    assert message in cli("forget --yes", selector, expect=2).err
    assert len(stored_ids()) == 2


def test_every_table_is_known_to_forget():
    """A new table needs a step in store/forgetting.py, unless it holds nothing of any run."""
    cleared = "tags traces verdicts answers samples pairs probes judges teachings claims measurements monitor_records"
    holds_no_text = "forms measurings ledger forgotten still_to_erase"
    assert set(tables.metadata.tables) == {*cleared.split(), *holds_no_text.split()}


@pytest.mark.parametrize("on_postgres", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_run_leaves_every_table_and_the_others_keep_all_of_theirs(cli, sweep, asking, server, request, on_postgres):
    location = request.getfixturevalue("database") if on_postgres else STORE
    there = f"--store {location}"
    server.answer = quoting
    write_records([run(0) | {"messages": [user(f"An earlier {word(0)}."), agent("Done.")]}, *map(run, range(1, 6))])
    sweep(JUDGE, there)
    write_runs(6)
    sweep(JUDGE, "--replace --swap --repeats 2 --model openai/other", there)
    asking("compare --trials --model openai/judge", JUDGE, there)
    asking("probe --model openai/judge", JUDGE, there)
    for command in ("metrics runs.jsonl", "sample --size 6", f"labels import {write_labels(range(6))}"):
        cli(command, there)
    with opened(location) as store:
        entries = store.trace_entries()
        store.claim("work", [entry.hash for entry in entries])
        anchors = [Anchor(entry.id, entry.hash, True, JudgeAnswer(1, True)) for entry in entries]
        texts = dict.fromkeys(("rule", "description", "runbook", "finding"), "")
        incident = Incident(
            number=1, kind="agent", severity="warning", began_at=0, fired_at=0, examples=[word(0), word(2)], **texts
        )
        store.monitor_records.put(Watch(key="w", basis="", anchors=anchors, shapes=[]), incident)
        preference = {"judge": "plan_quality", "annotator": "a", "origin": "o", "rubric_version": "", "scale": (1, 2)}
        store.put_answers(
            Label(trace_id=pair.key, trace_hash=pair.hash, of_pair=True, comment=pair.baseline.trace_id, **preference)
            for pair in store.pairs()
        )
    before = rows_of(location)

    def is_of_the_run(row):
        return word(0) in row or entries[0].hash in row

    holding = {name for name, rows in before.items() if any(map(is_of_the_run, rows))}
    assert len(holding) == 9, holding
    forgotten = cli(f"forget --id {word(0)} --yes --json", there).json

    after = rows_of(location)
    assert [row for rows in after.values() for row in rows if is_of_the_run(row)] == []
    for name, rows in before.items():
        assert {row for row in rows if not is_of_the_run(row)} <= set(after[name]), name
    lost = {name: len(before[name]) - len(after[name]) for name in before}
    for name in ("traces", "verdicts", "measurements", "pairs"):
        assert forgotten["removed"][name] == lost[name] > 0
    assert forgotten["removed"]["labels"] == lost["answers"] == 2
    with opened(location) as store:
        assert store.monitor_records.all(Watch)["w"].anchors == anchors[1:]
        assert store.monitor_records.all(Incident) == {incident.key: replace(incident, examples=[word(2)])}
        assert forgotten_among(store, [word(0), word(1)]) == {word(0)}
    assert on_postgres or numbers_in(bytes_of()) == {1, 2, 3, 4, 5}
    write_records(map(run, range(1, 6)))
    sweep(JUDGE, "--swap --repeats 2 --model openai/other", there).shows(model_calls=0)
    asking("probe --model openai/judge", JUDGE, there).shows(model_calls=0)


def test_a_plan_that_a_model_quoted_goes(cli, sweep, server):
    def informal(number):
        plan = f"I mean to read the claim of {word(number)} and then to pay it out in full."
        messages = [user("Pay it."), agent(plan, ("c", "get_claim", {})), result("c", "open"), agent("Paid.")]
        return {"id": f"t{number}", "messages": messages}

    server.answer = quoting
    write_records(map(informal, range(2)))
    sweep(JUDGE, "--find-plans").shows(plans_quoted=2)
    assert cli("forget --id t0 --yes --json").json["removed"]["verdicts"] == 2
    assert numbers_in(bytes_of()) == {1}


@pytest.mark.parametrize(
    ("selector", "gone"),
    [
        (f"--id {word(1)} --id {word(2)}", {1, 2}),
        ("--where customer=acme", {0, 4}),
        ("--where customer=other --where group=task-0", {1}),
        ("--before 2026-01-03", {0, 1}),
        ("--before 2026-01-03T00:00:01+01:00", {0, 1}),
        ("--before 2026-01-03 --where customer=acme", {0}),
        (f"--id {word(3)} --id {word(4)} --where customer=acme", {4}),
        ("--before 1h", {0, 1, 2, 3, 4, 5}),
    ],
)
def test_a_run_must_meet_every_condition(cli, swept, selector, gone):
    swept(6)
    cli("forget --yes --json", selector).shows(runs=len(gone), ids=sorted(map(word, gone)))
    assert numbers_in(bytes_of()) == set(range(6)) - gone


def test_runs_that_were_only_measured_go_and_a_reused_id_takes_no_other_run_along(cli, swept):
    swept(2)
    namesakes = [run(8) | {"id": word(1)}, run(12) | {"id": "reused"}, run(13) | {"id": "reused"}]
    write_records([run(4), run(5), *namesakes], "more.jsonl")
    cli("metrics more.jsonl")
    assert cli("forget --where customer=acme --yes --json").json["removed"]["measurements"] == 3
    assert numbers_in(bytes_of()) == {1, 5, 13}
    assert (stored_ids(), len(rows_of()["verdicts"])) == ([word(1)], 1)


def test_runs_with_no_time_or_with_only_verdicts_are_named_and_go_by_id(cli, sweep, swept):
    swept(2)
    write_records([run(2, started_at=None), run(3)])
    sweep(JUDGE)
    with opened() as store, store.engine.begin() as connection:  # As `check` leaves it.
        connection.execute(tables.traces.delete().where(tables.traces.c.id == word(3)))
    outcome = cli("forget --before 2026-06-01 --yes --json")
    outcome.shows(runs=2, undecided=[word(2), word(3)])
    assert f"no time for them: 2 ('{word(2)}', '{word(3)}')" in outcome.err
    cli("forget --where customer=acme --yes --json").shows(runs=0, undecided=[word(3)])
    cli(f"forget --id {word(2)} --id {word(3)} --yes --json").shows(runs=2)
    assert numbers_in(bytes_of()) == set()


def test_a_run_with_the_same_content_keeps_the_verdict_and_is_named(cli, sweep, server):
    server.answer = quoting
    write_records([run(0) | {"id": "first-id", "group": "first-group"}, run(0) | {"id": "second-id"}])
    sweep(JUDGE).shows(model_calls=1)
    assert "first-id" in rows_of()["verdicts"][0]
    assert "same content, and keep its verdicts: 'second-id'" in cli("forget --id first-id --yes").out
    assert (b"first-" in bytes_of(), len(rows_of()["verdicts"])) == (False, 1)
    cli("forget --id second-id --yes")
    assert numbers_in(bytes_of()) == set()


def test_the_id_of_a_turn_takes_its_conversation_and_that_of_a_conversation_its_turns(cli, sweep, server):
    server.answer = quoting
    write_records(run(number, session=f"chat-{number // 2}") for number in range(6))
    sweep(JUDGE, "--join-sessions")
    cli(f"forget --id {word(1)} --yes --json").shows(ids=["chat-0"])
    cli(f"forget --id {word(1)} --yes --json").shows(runs=0)
    assert numbers_in(bytes_of()) == {2, 3, 4, 5}
    write_records([run(2)])
    sweep(JUDGE)
    cli("forget --id chat-1 --yes --json").shows(ids=["chat-1", word(2)])
    assert numbers_in(bytes_of()) == {4, 5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--yes", "Say which runs to forget"),
        ("--where customer --yes", "--where takes one value for each key"),
        ("--where customer=a --where customer=b --yes", "--where takes one value for each key"),
        (f"--where note={'x' * 200} --yes", "under 200 characters"),
        ("--before yesterday --yes", "--before yesterday: write a date"),
        ("--before '' --yes", "write a date"),
        ("--id '' --yes", "no run with the id ''"),
        ("--id caf\udce9 --yes", "is not UTF-8"),
        (f"--id {word(0)} --id typo --yes", "no run with the id 'typo'"),
        (f"--id {word(0)} --store missing.db --yes", "There is no store"),
        (f"--id {word(0)}", "no terminal to ask in"),
    ],
    ids=lambda text: ascii(text)[:40],
)
def test_a_refusal_removes_nothing(cli, options, message):
    write_runs(1)
    cli("metrics runs.jsonl")
    before = rows_of()
    assert message in cli("forget", options, expect=2).err
    assert rows_of() == before


def test_it_says_what_will_go_and_asks(cli, swept, monkeypatch):
    def answering(text):
        keyboard = io.StringIO(text)
        keyboard.isatty = lambda: True
        monkeypatch.setattr("sys.stdin", keyboard)

    swept(2)
    for refusal in ("n\n", "\n", ""):
        answering(refusal)
        outcome = cli(f"forget --id {word(0)}", expect=2)
    shown = " ".join(outcome.out.split())
    assert f"Runs to forget: 1 ('{word(0)}') Traces 1 Verdicts 1 Out of reach:" in shown
    assert (len(stored_ids()), "Go ahead?" in outcome.err) == (2, True)
    answering("Y\n")
    cli(f"forget --id {word(0)} --json").shows(runs=1, unfinished=[])
    assert stored_ids() == [word(1)]


def test_a_selector_that_matches_nothing_says_so(cli, swept):
    swept(2)
    assert "No stored run matches." in cli("forget --where customer=nobody").out
    assert "Did you mean 'customer'?" in cli("forget --where custmer=acme", expect=2).err
    cli(f"forget --id {word(0)} --yes")
    assert "No stored run matches." in cli(f"forget --id {word(0)}").out


def test_sweeping_the_file_again_stores_the_runs_with_a_warning(cli, sweep, swept):
    swept(5)
    assert "forgotten" not in sweep(JUDGE).err
    cli("forget --where customer=acme --yes")
    again = sweep(JUDGE)
    assert "the id of a forgotten run: 2." in " ".join(again.err.split())
    assert (again.json["model_calls"], len(stored_ids())) == (2, 5)


def test_a_sample_keeps_its_keys_and_rounds_and_gives_the_figures_of_the_remaining_runs(cli, sweep, swept):
    swept(60)
    cli("sample --size 20")
    cli("sample --size 15")
    before = newest_sample()
    drawn = [int(item.member.trace_id[2:5]) for item in before.items]
    cli("labels export early.csv")
    cli("labels import", write_labels(drawn[2:]))
    lost = sum(number % 4 == 0 for number in drawn)
    printed = cli("forget --where customer=acme --yes").out
    assert f"Sample 1 is without 15 forgotten runs, {lost} of them drawn" in printed

    after = newest_sample()
    assert after.items == [item for item in before.items if int(item.member.trace_id[2:5]) % 4]
    assert after.members == tuple(member for member in before.members if int(member.trace_id[2:5]) % 4)
    assert after.forgotten == (lost, 15 - lost)
    (judge,) = cli("calibrate --json").json["judges"]
    assert judge["n"] == sum(number % 4 > 0 for number in drawn[2:])

    # A store that never had those runs, with the same draw among the rest.
    write_records(run(number) for number in range(60) if number % 4)
    sweep(JUDGE, "--store never.db")
    with opened("never.db") as store:
        store.put_sample(replace(after, forgotten=(0, 0)))
    cli("labels import --store never.db", write_labels(number for number in drawn[2:] if number % 4))
    (expected,) = cli("calibrate --store never.db --json").json["judges"]
    assert judge["kappa"] == expected["kappa"]
    assert judge["kappa"]["value"] is not None

    assert cli("labels status --json").json["judges"][0]["drawn"] == 35 - lost
    cli("labels import early.csv --skip-unknown")
    cli("sample --size 5 --json").shows(round=3, size=40 - lost, population=45)
    for command in ("calibrate", "labels status", "sample --size 1", "labels export late.csv"):
        assert "Sample 1 is without 15 forgotten runs" in " ".join(cli(command).out.split()), command
    assert all(number % 4 for number in numbers_in(Path("late.csv").read_bytes()))


def test_a_label_file_that_was_saved_earlier_brings_nothing_back(cli, swept):
    swept(8)
    cli("sample --size 6")
    cli("labels import", write_labels(range(8)))
    cli("labels save saved.jsonl")
    cli("forget --where customer=acme --yes")
    before = newest_sample()
    cli("labels import saved.jsonl")
    assert (numbers_in(bytes_of()), newest_sample()) == ({1, 2, 3, 5, 6, 7}, before)


def test_commands_still_answer_once_every_run_is_forgotten(cli, sweep, swept):
    swept(6)
    cli("sample --size 3")
    cli("labels import", write_labels(range(6)))
    cli("forget --before 2026-06-01 --yes")
    for command in ("labels status", "labels export sheet.csv", "sample", "calibrate", "report", "history"):
        assert cli(command, expect=None).code in (0, 2)
    write_records(map(run, range(10, 16)))
    sweep(JUDGE)
    cli("sample --new --size 2 --json").shows(sample=2, population=6)


@pytest.mark.parametrize("redactions_change", [False, True])
def test_a_worked_example_leaves_the_store_and_its_files_are_named(cli, sweep, server, redactions_change):
    def pupil(request):
        number = int(request.prompt.partition("Refund zq")[2][:3])
        return score(5 if number % 3 == 0 and (number % 2 or "<example>" not in request.prompt) else 2)

    write("kappaloop.yaml", json.dumps({"api_base": server.url, "settings": {"redact": ["Found|Answer"]}}))
    server.answer = pupil
    write_runs(120)
    rows = (f"{word(n)},plan_quality,by-construction,{5 if n % 6 == 3 else 2}\n" for n in range(120))
    write("labels.csv", "trace_id,judge,annotator,score\n" + "".join(rows))
    sweep(JUDGE)
    cli("labels import labels.csv")
    cli("improve --examples 2 --json").shows(adopted=True)
    sweep(JUDGE)
    cli("calibrate")
    lessons = Path("prompts/plan_quality.lessons.yaml")
    first, second = numbers_in(lessons.read_bytes())
    with opened() as store:
        (teaching,) = store.teachings().values()
        seen = [entry.id for entry in store.trace_entries() if entry.hash in teaching.seen]
    other = next(each for each in seen if each not in (word(first), word(second)))
    assert cli(f"forget --id {other} --yes --json").json["removed"]["judge_versions"] == 0

    if redactions_change:
        write("kappaloop.yaml", json.dumps({"settings": {"redact": ["claim"]}}))
    forgotten = cli(f"forget --id {word(first)} --yes --json").json
    assert forgotten["files"] == [str(lessons), str(Path("calibration/plan_quality.json"))]
    assert forgotten["removed"]["judge_versions"] == 1
    assert first not in numbers_in(bytes_of())
    with opened() as store:
        (left,) = store.teachings().values()
    assert (left.tested, len(left.lessons.examples)) == (teaching.tested, 0 if redactions_change else 1)
    cli("versions")
