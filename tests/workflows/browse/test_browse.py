import json
from pathlib import Path

import pytest

from kappaloop.core.ledger import Measuring, Showing, mark
from kappaloop.core.lessons import is_for_training
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.browse import listing
from tests.support.model_server import calls, refuses, says, wrong_steps
from tests.support.records import agent, record, user, write, write_records
from tests.support.study import scoring, write_study

STORE = Path(".kappaloop/store.db")
HOSTILE = "Mail ann@example.org.\n::error::x \x1b[2J ##[error]y <b>z</b> [a](http://x)"
HIDE_MAIL = "settings:\n  redact: ['\\w+@example\\.org']\n"


def ids(outcome):
    return {run["id"] for run in outcome.json["runs"]}


def ledger(kind):
    with open_store(STORE) as store:
        return list(store.ledger.all(kind).values())


@pytest.fixture
def study(cli, sweep, server):
    """60 runs. People fail every third. The judge gives those 1 and the rest 2, but is wrong on the first 12."""
    levels = [5 if number % 3 else 1 for number in range(60)]
    write_study(levels)
    server.answer = scoring([1 + ((level == 5) != (number < 12)) for number, level in enumerate(levels)])
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    with open_store(STORE) as store:
        return {entry.id for entry in store.trace_entries() if is_for_training(entry.unit)}


def test_failed_goes_by_the_rubric_until_there_is_a_calibration(cli, study):
    before = cli("runs --failed --json")
    assert (len(ids(before)), before.json["judges"][0]["decided_by"]) == (60, "rubric")
    text = cli("runs --failed").out
    assert all(part in text for part in ("and 40 more", "pass level", "uncalibrated", "See step 1."))
    assert "people" not in before.out + text
    assert ledger(Showing) == ledger(Measuring) == []

    cli("calibrate")
    after = cli("runs --failed --json")
    assert ids(after) == {f"t{number}" for number in range(60) if (number % 3 == 0) != (number < 12)}
    assert after.json["judges"][0]["decided_by"] == "threshold"
    assert "calibrated threshold" in cli("runs --failed").out
    assert ids(cli("runs --disagree --json")) == study & {f"t{number}" for number in range(12)}
    assert ids(cli("runs --disagree --reveal --json")) == {f"t{number}" for number in range(12)}
    assert [each.is_reveal for each in sorted(ledger(Showing), key=lambda each: each.at)] == [False, True]


@pytest.mark.parametrize("command", ["show {}", "runs --disagree --limit 1"])
def test_a_showing_spends_the_whole_half_for_later_versions_only(cli, sweep, study, command):
    held_out = {f"t{number}" for number in range(60)} - study
    cli("show --json", min(held_out)).shows(labels=[], held_back=1)
    cli("show --json --no-labels", min(study)).shows(labels=[])
    assert ledger(Showing) == []

    assert "never shown" in cli(command.format(min(study))).out
    (showing,) = ledger(Showing)
    assert {name for name in study | held_out if mark(name) in showing.runs} == study
    assert cli("calibrate --json").json["judges"][0]["kappa"]["n"] == 60
    write("prompts/plan_quality.j2", "Judge the plan. {{ trace }}\n{{ levels }}")
    sweep("--judge plan_quality")
    assert cli("calibrate --replace --json").json["judges"][0]["kappa"]["n"] == len(held_out)
    assert len(cli("show --json --reveal", min(held_out)).json["labels"]) == 1


def test_a_limited_list_parses_few_traces(cli, study, monkeypatch):
    read = []
    original = Store.trace
    monkeypatch.setattr(Store, "trace", lambda store, name: read.append(name) or original(store, name))
    monkeypatch.setattr(listing, "MOST_READ_TO_COUNT", 5)
    cli("runs --failed --limit 3 --json").shows(more=57, more_is_exact=True)
    assert len(read) == 3
    cli("runs --text claim --limit 3 --json").shows(more=5, more_is_exact=False)
    assert len(read) == 3 + 8


def test_filters_and_absent_verdicts(cli, sweep, server):
    write_records(
        [
            record("t0", agent_version="v1", started_at="2026-01-01T10:00:00Z", metadata={"shop": {"in": 'Kö"ln_%'}}),
            record("t1", agent_version="v2", started_at="2026-01-02T00:00:00Z", metadata={"tries": 2}, output="Shut"),
            record("t2", agent_version="v2", plan=None),
            record("t3"),
        ]
    )
    server.answer = lambda request: refuses(400, "No.") if "claim t3" in request.prompt else scoring([1, 5])(request)
    sweep("--judge plan_quality", expect=3)
    for flags, expected in {
        "": "t0 t1 t2 t3",
        "--failed": "t0",
        "--errors": "t3",
        "--failed --errors": "t0 t3",
        "--agent-version v2": "t1 t2",
        "--agent-version v2 --failed": "",
        "--where 'shop.in=Kö\"ln_%'": "t0",
        "--where tries=2": "t1",
        "--since 2026-01-02": "t1",
        "--until 2026-01-02": "t0",
        "--text sHUT": "t1",
        "--text 'see step'": "t0 t1",
        "--disagree": "",
    }.items():
        assert ids(cli("runs --json", flags)) == set(expected.split()), flags
    assert "no time: 2" in cli("runs --since 2026-01-02").out
    assert "Did you mean 'tries'?" in cli("runs --where trys=2").out
    assert "Did you mean 'plan_quality'?" in cli("runs --judge plan_qualty", expect=2).err
    assert "Did you mean 't2'?" in cli("show T-2", expect=2).err


def test_wrong_calls_and_steps_are_marked_where_they_stand(cli, sweep, server):
    write_records([record(arguments=({"id": 7}, {"id": float("nan")}))])
    server.answer = lambda request: calls(True, False)
    sweep("--judge argument_correctness")
    server.answer = lambda request: wrong_steps(3, decisive=3)
    sweep("--judge step_correctness")
    write("labels.csv", "trace_id,judge,annotator,score,wrong_calls\nt1,argument_correctness,ann,fail,1\n")
    cli("labels import labels.csv")
    steps = cli("show t1 --reveal --json").json["steps"]
    marks = [[(each["kind"], each["annotator"]) for each in step["calls"][0]["marks"]] for step in steps[:2]]
    assert marks == [[("wrong", "ann")], [("wrong", None)]]
    assert [(each["kind"], each["reason"]) for each in steps[2]["marks"]] == [("decisive", "Fault 3.")]
    text = cli("show t1").out
    assert text.index("Call 2") < text.index(">> Wrong, says argument_correctness") < text.index("Step 3")


def test_text_is_redacted_and_stays_text(cli, sweep, server):
    write_records([record(task=HOSTILE, output=HOSTILE, metadata={"user": {"mail": "ann@example.org"}})])
    server.answer = lambda request: says({"reason": HOSTILE, "score": 1})
    sweep("--judge plan_quality")
    write("labels.csv", f'trace_id,judge,annotator,score,comment\nt1,plan_quality,bo,5,"{HOSTILE}"\n')
    cli("labels import labels.csv")
    assert ids(cli("runs --json --text ann@example")) == {"t1"}
    write("kappaloop.yaml", HIDE_MAIL)
    assert ids(cli("runs --json --text ann@example")) == set()
    for command in ("runs", "runs --json", "show t1 --reveal", "show t1 --reveal --json"):
        text = cli(command).out
        assert "[redacted 1]" in text
        assert "ann@" not in text
        assert "\x1b" not in text
        assert not any(line.strip().startswith("::") for line in text.splitlines())


def test_a_failed_check_gives_the_reasons_in_every_format(cli, server, study):
    cli("calibrate")
    write("kappaloop.yaml", HIDE_MAIL)
    write_records([record(f"new{number}") for number in range(20)], "new.jsonl")
    server.answer = lambda request: says({"reason": HOSTILE, "score": 1})
    flags = f"--min-pass-rate 0.9 --raw --allow-untrusted --junit gate.xml --summary gate.md --api-base {server.url}"
    outcome = cli("check new.jsonl --json", flags, expect=1)
    (check,) = outcome.json["checks"]
    assert [each["id"] for each in check["reasons"]] == check["examples"] != []
    assert check["reasons"][0]["reason"] == HOSTILE.replace("ann@example.org", "[redacted 1]")
    assert "ann@" not in json.dumps(outcome.json)
    summary, junit = Path("gate.md").read_text(), Path("gate.xml").read_text()
    for text in (outcome.err, summary, junit):
        assert text.count("Mail [redacted 1]. ::error::x") == len(check["examples"])
        assert not any(part in text for part in ("ann@", "\x1b", "##["))
    assert not any(part in summary + junit for part in ("<b>", "</b>"))
    assert "](http" not in summary


def test_a_calibrated_vote_speaks_for_its_models(cli, sweep, server):
    levels = [5 if number % 3 else 1 for number in range(60)]
    write_study(levels)
    for model in range(3):  # Each is wrong on its own ten runs, so their vote is always right.
        server.answer = scoring([6 - level if number // 10 == model else level for number, level in enumerate(levels)])
        sweep("--judge plan_quality", model=f"openai/judge{model}")
    cli("labels import labels.csv")
    cli("calibrate --share-right 0.85")
    outcome = cli("runs --failed --json")
    assert [judge["decided_by"] for judge in outcome.json["judges"]] == ["panel"]
    assert ids(outcome) == {f"t{number}" for number in range(0, 60, 3)}
    assert ids(cli("runs --disagree --reveal --json")) == set()
    assert ids(cli("runs --disagree --reveal --model openai/judge0 --json")) == {f"t{number}" for number in range(10)}
    assert len(cli("show t0 --json").json["verdicts"]) == 4


def test_a_judge_that_sees_only_the_plan_cites_the_step_that_holds_it(cli, sweep, server):
    """Its "step 3" is the plan's third, and says nothing of the run's third."""
    said = [user("Handle the claim."), agent("Plan:\n1. Read it\n2. Check it\n3. Pay it"), user("Go."), agent("Paid.")]
    write_records([{"id": "in-a-step", "messages": said}, record("apart", arguments=({"id": 1}, {"id": 2}))])
    server.answer = lambda request: says({"reason": "Step 3 is too early.", "steps": [3], "score": 1})
    sweep("--judge plan_quality --judge reasoning_coherence")

    def cited(run, judge):
        steps = cli("show", run, "--json").json["steps"]
        return [step["step"] for step in steps for mark in step["marks"] if mark["judge"] == judge]

    assert (cited("in-a-step", "plan_quality"), cited("apart", "plan_quality")) == ([1], [])
    assert cited("in-a-step", "reasoning_coherence") == [3]
