"""The whole loop in Chromium, against the server that `kappaloop studio` started."""

from collections import Counter

import pytest
from sklearn.metrics import cohen_kappa_score

from tests.support.study import scoring, stored_answers, stored_labels, write_study

SCORES = [1, 1, 1, 1, 3, 3, 3, 3, 3, 3] + [5] * 20
# Per score, the levels that the accounts give to its traces in turn: (first, second).
SCRIPT = {1: [(1, 2), (2, 4), (4, 5)], 3: [(2, 3), (5, 4), (3, 5), (4, 4)], 5: [(5, 5), (4, 2), (1, 2), (5, 4), (4, 4)]}


def test_two_accounts_label_by_hotkey_and_calibration_matches_scikit_learn(
    studio, accounts, tab_of, cli, sweep, server, monkeypatch
):
    monkeypatch.chdir(studio.folder)
    write_study([None] * len(SCORES))
    server.answer = scoring(SCORES)
    sweep("--judge plan_quality")
    drawn = [int(name[1:]) for name in cli("sample --size 12 --twice 1 --json").json["trace_ids"]]
    pushed = cli("labels push --json").json
    assert pushed.keys() >= {"pushed", "already_there", "project", "labelling_url", "notes"}
    turns = {score: iter(levels * 3) for score, levels in SCRIPT.items()}
    script = {number: next(turns[SCORES[number]]) for number in sorted(drawn)}

    given, tabs = ({}, {}), [tab_of(account) for account in accounts]
    for who, tab in enumerate(tabs):
        tab.open(pushed["labelling_url"])
        for turn in range(len(drawn)):
            number, task = tab.trace_number, tab.task
            tab.choose(str(script[number][who]))
            if (who, turn) == (1, 3):
                tab.send("Control+Space")  # The skip keeps the choice, which must not become a label.
            else:
                tab.send()
                given[who][number] = script[number][who]
            assert tab.await_next(task) == (turn < len(drawn) - 1)
    cli("labels pull --json").shows(imported=23, passed_over=1)

    # A task opens on its latest annotation, which is the second account's.
    edited = min(given[1])
    task = next(t for t in accounts[1].tasks(pushed["project"]) if f"t{edited}." in t["data"]["brief"][0]["text"])
    tabs[1].page.goto(f"{studio.url}/projects/{pushed['project']}/data?task={task['id']}")
    tabs[1].page.wait_for_selector(".kl-form")
    given[1][edited] = 1 if given[1][edited] >= 4 else 5
    tabs[1].choose(str(given[1][edited]))
    tabs[1].send()
    cli("labels pull --json").shows(imported=1, changed=1)
    cli("labels pull --json").shows(imported=0, removed=0, already_stored=23)
    assert {(label.annotator, int(label.trace_id[1:]), label.level) for label in stored_labels()} == {
        (account.email, *answer) for account, own in zip(accounts, given, strict=True) for answer in own.items()
    }
    assert all(answer.seconds > 0 for answer in stored_answers())

    (judge,) = cli("calibrate --json").json["judges"]
    # With one judge and three scores, each score is a stratum.
    counts = Counter(SCORES[number] for number in drawn)
    weight = {number: SCORES.count(SCORES[number]) / counts[SCORES[number]] for number in drawn}
    levels = {number: [own[number] for own in given if number in own] for number in drawn}
    human = {number: sum(each) / len(each) >= 4 for number, each in levels.items()}

    def kappa(first, second, numbers, **options):
        sides = ([side(number) for number in numbers] for side in (first, second))
        return pytest.approx(cohen_kappa_score(*sides, sample_weight=[weight[n] for n in numbers], **options))

    assert (judge["n"], judge["sample"], len(set(weight.values())) > 1) == (12, 1, True)
    assert judge["kappa_at_pass_level"]["value"] == kappa(human.get, lambda n: SCORES[n] >= 4, drawn)
    assert judge["kappa_in_sample"]["value"] == kappa(human.get, lambda n: SCORES[n] >= judge["threshold"], drawn)
    graded = {"labels": [1, 2, 3, 4, 5], "weights": "quadratic"}
    assert judge["weighted_kappa"]["value"] == kappa(lambda n: min(levels[n]), SCORES.__getitem__, drawn, **graded)
    between_people = kappa(lambda n: given[0][n] >= 4, lambda n: given[1][n] >= 4, list(given[1]))
    assert judge["human_baseline"]["human_human"]["value"] == between_people
    assert cli("labels status --json").json["judges"][0]["pairs"][0]["kappa"]["value"] == between_people
