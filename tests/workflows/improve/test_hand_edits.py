"""Prompts that are edited by hand, and the labels that may still test them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from kappaloop import audit
from kappaloop.core.lessons import is_for_training
from kappaloop.store.store import open_store
from tests.support.model_server import score
from tests.support.records import record, write, write_records
from tests.support.study import number_of, stored_labels

COUNT = 120
EVERY = {f"t{number}" for number in range(COUNT)}
DEVELOPMENT = {f"t{number}" for number in range(COUNT) if is_for_training(f"g{number // 2}")}
HELD_OUT = EVERY - DEVELOPMENT


def is_good(number):
    return number % 2 == 1


def errs_on(edit, count=COUNT):
    return {f"t{number}" for number in range(count) if number % 11 == edit % 11}


@pytest.fixture
def edit(cli, server):
    """Sweep the judge `care` with edit number n of its rubric. Each edit is wrong on other runs."""

    def answer(request):
        number, made = number_of(request), int(re.search(r"Edit (\d+)", request.prompt)[1])
        return score(int(is_good(number) != (number % 11 == made % 11)))

    def edit(number, *options, count=COUNT):
        write_records(record(f"t{n}", group=f"g{n // 2}") for n in range(count))
        levels = {1: f"It was. Edit {number}.", 0: "It was not."}
        write("judges/care.yaml", f"question: Was the agent careful?\nlevels: {levels}\n")
        cli("sweep runs.jsonl --judge care", *(options or ["--model openai/judge"]))
        rows = (f"t{n},care,by-construction,{int(is_good(n))}\n" for n in range(count))
        cli("labels import", write("labels.csv", "trace_id,judge,annotator,score\n" + "".join(rows)))

    write("kappaloop.yaml", json.dumps({"api_base": server.url}))
    server.answer = answer
    edit(1)
    return edit


def measured(cli):
    return cli("calibrate --json").json["judges"][-1]


def runs_on_the_page():
    return set(re.findall(r"</b> (t\d+)</summary>", Path("report.html").read_text()))


def test_an_edit_after_a_report_is_certified_on_the_other_half(edit, cli):
    cli("report --disagreements 100")
    assert runs_on_the_page() == errs_on(1) & DEVELOPMENT
    assert measured(cli)["n"] == COUNT

    edit(2)
    found = measured(cli)
    assert (found["n"], found["attempt"]) == (len(HELD_OUT), 2)
    assert "their half was shown" in cli("calibrate").out
    cli("report --disagreements 100")
    assert runs_on_the_page() == errs_on(2) & DEVELOPMENT

    edit(1, "--model openai/other")
    found = measured(cli)
    assert (found["model"], found["n"], found["attempt"]) == ("openai/other", COUNT, 1)


def test_only_reading_the_disagreements_spends_labels(edit, cli):
    found = audit()
    cli("report --disagreements 0")
    cli("report --format md")
    edit(2)
    assert measured(cli)["n"] == COUNT
    assert set(found.disagreements["trace_id"]) <= DEVELOPMENT
    edit(3)
    assert measured(cli)["n"] == len(HELD_OUT)


def test_new_groups_do_not_free_the_labels_that_were_shown(edit, cli):
    cli("report")
    edit(2)
    write_records(record(f"t{n}", group=f"other{n}") for n in range(COUNT))
    cli("sweep runs.jsonl --judge care --model openai/judge")
    assert measured(cli)["n"] == len(HELD_OUT)


def test_after_a_reveal_a_new_version_needs_fresh_labels(edit, cli):
    cli("calibrate")
    assert "needs fresh labels" in cli("report --reveal --disagreements 100").out
    assert runs_on_the_page() == errs_on(1)
    assert measured(cli)["n"] == COUNT

    edit(2)
    assert (measured(cli)["n"], measured(cli)["uses"]) == (0, [])
    assert "needs fresh labels" in " ".join(cli("calibrate").out.split())

    assert cli("versions --json").json["labels"] == "all"
    assert "10 of these runs cannot test this version" in " ".join(cli("sample --size 10").out.split())

    edit(2, count=2 * COUNT)
    found = measured(cli)
    assert (found["n"], found["attempt"], found["trust"]) == (COUNT, 1, "trusted")


def test_versions_compares_edits_on_the_development_half_and_tests_none(edit, cli):
    for number in (2, 3):
        edit(number)
    found = cli("versions --json").json
    assert [each["n"] for each in found["versions"]] == [len(DEVELOPMENT)] * 3
    last = found["versions"][-1]
    assert (set(last["fixed"]), set(last["broke"])) == (errs_on(2) & DEVELOPMENT, errs_on(3) & DEVELOPMENT)
    assert last["fixed"][0] in cli("versions").out
    # The edits were made before anything was shown, but were picked on the development half.
    found = measured(cli)
    assert (found["n"], found["attempt"]) == (len(HELD_OUT), 1)

    assert [each["n"] for each in cli("versions --reveal --json").json["versions"]] == [COUNT] * 3
    edit(2)
    assert measured(cli)["n"] == 0


def test_each_version_that_any_command_measures_makes_the_next_test_stricter(edit, cli):
    bar = measured(cli)["kappa"]["low"] - 0.01
    write("kappaloop.yaml", json.dumps(json.loads(Path("kappaloop.yaml").read_text()) | {"kappa_bar": bar}))
    first = measured(cli)
    for number, command in zip((12, 23, 34), ("labels status", "report --format md", "calibrate"), strict=True):
        edit(number)
        cli(command)
    edit(45)
    last = measured(cli)
    assert last["kappa"] == first["kappa"]
    assert (first["trust"], last["trust"], last["attempt"]) == ("trusted", "needs_more_labels", 5)
    assert "version 5 to be measured" in last["reason"]
    edit(1)
    assert measured(cli)["trust"] == "trusted"


def test_forgetting_the_disagreements_is_noted(edit, cli):
    cli("report --disagreements 100")
    cli("forget --yes", *(f"--id {each}" for each in runs_on_the_page()))
    assert f"kappa flatters it): {len(runs_on_the_page())}." in " ".join(cli("calibrate").out.split())


def test_a_sample_says_that_it_will_displace_imported_labels(edit, cli):
    assert f"labels that you imported on {COUNT} runs" in " ".join(cli("sample").out.split())


def test_corrections_made_after_seeing_the_verdict_decide_nothing(edit, cli):
    before = measured(cli)
    assert before["kappa_with_corrections"] is None
    flattering = [
        replace(label, level=1 - label.level, origin="correction", is_correction=True, saw_verdict=True)
        for label in stored_labels()
        if label.trace_id in errs_on(1)
    ]
    with open_store(Path(".kappaloop/store.db")) as store:
        store.put_answers(flattering)
    after = measured(cli)
    assert after["kappa_with_corrections"]["value"] == 1
    assert after == before | {"kappa_with_corrections": after["kappa_with_corrections"]}
    assert "Kappa with corrections: 1.00" in cli("calibrate").out
    assert audit().disagreements.empty
