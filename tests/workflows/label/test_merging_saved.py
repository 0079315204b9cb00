"""Teammates work apart, swap files now and then, and at the end everyone's file is imported in every order."""

import random
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pytest

from kappaloop.annotation.sample_merge import joined
from kappaloop.core.form import Form
from kappaloop.core.label import Abstention, Label
from kappaloop.core.ledger import Measuring, Showing
from kappaloop.core.rubric import Level, Rubric
from kappaloop.core.sample import Member, Sample
from kappaloop.core.sample_loss import without_runs
from kappaloop.store.saved_labels import labels_in
from kappaloop.store.store import open_store
from kappaloop.workflows.label.intake import import_labels
from kappaloop.workflows.label.saving import save_labels
from kappaloop.workflows.workspace import Workspace

LEVELS = (Level(score=0, description="No."), Level(score=1, description="Yes."))
RUBRIC = Rubric(question="Was it polite?", levels=LEVELS, pass_level=1)
MEMBERS = [Member(trace_id=f"t{n}", trace_hash=f"h{n}", stratum=n % 2, asks=("polite",)) for n in range(8)]


def new_sample(number, seed, rounds=(2,)):
    members = tuple(random.Random(seed).sample(MEMBERS, len(MEMBERS)))
    return Sample(
        number=number, seed=seed, uniform=False, twice=0.0, rubrics={"polite": RUBRIC}, members=members, rounds=rounds
    )


def work(store, rng):
    """Do one thing. There are few choices, so teammates often do the same or nearly the same."""
    samples = store.samples()
    action = rng.choice(["sample", "round", "round", "queue", "push", "show", *["answer"] * 6]) if samples else "sample"
    if action == "sample":
        store.put_sample(new_sample(len(samples) + 1, rng.randrange(2)))
    elif action == "round":
        last = [each for each in samples if not each.is_queue][-1]
        store.put_sample(replace(last, rounds=tuple(sorted({*last.rounds, min(8, last.size + rng.randint(1, 3))}))))
    elif action == "queue":
        first = replace(new_sample(len(samples) + 1, 0, (1,)), is_queue=True, members=(MEMBERS[0],), identity="")
        queue = next((each for each in reversed(samples) if each.is_queue), first)
        more = [each for each in [rng.choice(MEMBERS)] if each not in queue.members]
        store.put_sample(
            replace(queue, members=(*queue.members, *more), rounds=(*queue.rounds, queue.size + len(more)))
        )
    elif action == "push":
        form = Form(key=f"f{rng.getrandbits(32)}", sample=rng.choice(samples).number, adjudication=False, url="here")
        store.put_form(form)
    elif action == "show":
        at = float(rng.randrange(9))
        store.ledger.put(
            Showing(judge="polite", runs=(rng.choice("ab"),), is_reveal=False, at=at),
            Measuring(judge="polite", fingerprint=rng.choice("ab"), wording="w", variant="m", runs=("a",), at=at),
        )
    else:
        item = rng.choice(rng.choice(samples).items[:2])
        fields = {
            "trace_id": item.member.trace_id,
            "trace_hash": item.member.trace_hash,
            "judge": "polite",
            "annotator": "first",
            "origin": f"{rng.choice(['file', 'file', 'correction'])} 0/first",
            "comment": rng.choice(["", "rude"]),
            "queued": item.queued,
            "revised_at": rng.choice([None, None, 1.0, 2.0]),
        }
        label = Label(rubric_version=RUBRIC.version, scale=(0, 1), level=rng.randrange(2), **fields)
        store.put_answers(
            [rng.choice([label, label, Abstention(why="skipped", **fields)]).in_sample(item.sample, item.round)]
        )


def contents(workspace):
    with open_store(workspace.store_path) as store:
        held = labels_in(store)
    return {name: sorted(map(repr, records)) for name, records in vars(held).items()}


def votes(workspace):
    with open_store(workspace.store_path) as store:
        identities = {each.number: each.identity for each in store.samples()}
        return {(identities[each.sample], each.trace_id, each.origin.split()[0]) for each in store.answers()}


@pytest.mark.parametrize("seed", range(8))
def test_importing_twice_or_in_any_order_changes_nothing_and_loses_nothing(seed):
    rng = random.Random(seed)
    team = [Workspace.at(Path(), store=f"{name}.db") for name in "abcd"]
    files = [Path(f"{name}.jsonl") for name in "abcd"]
    for _ in range(3):
        for workspace, file in zip(team, files, strict=True):
            if rng.random() < 0.3 and (other := rng.choice(files)).exists():
                import_labels(workspace, other)
            with open_store(workspace.store_path, create=True) as store:
                for _ in range(5):
                    work(store, rng)
            save_labels(workspace, file, replace_file=True)
    everyones = set().union(*map(votes, team))

    import_labels(team[0], files[0])  # This stores the wording of its own questions.
    results = []
    for number, order in enumerate(permutations(files[1:])):
        Path(f"{number}.db").write_bytes(Path("a.db").read_bytes())
        workspace = Workspace.at(Path(), store=f"{number}.db")
        for file in order:
            import_labels(workspace, file)
        results.append(contents(workspace))
    assert results == results[:1] * 6
    assert votes(workspace) == everyones
    for file in files:
        assert import_labels(workspace, file).imported == 0
    assert contents(workspace) == results[0]


def test_copies_that_forgot_different_runs_join_into_the_whole_sample():
    whole = new_sample(1, 0, rounds=(3, 5))
    ids = [member.trace_id for member in whole.members]
    for gone, others in [({2}, set()), ({0, 4}, {2, 7}), ({2, 3}, {5}), ({3}, {1})]:
        one, other = (without_runs(whole, {ids[position] for position in each}) for each in (gone, others))
        assert joined(one, other, {}) == joined(other, one, {}) == whole
    one = without_runs(whole, {ids[1], ids[6]})
    assert joined(one, without_runs(whole, {ids[1]}), {}) == without_runs(whole, {ids[1]})


def test_of_two_readings_of_a_run_the_stores_own_stands():
    old = new_sample(1, 0)
    first = old.members[0]
    new = replace(old, members=(replace(first, trace_hash="new", drawn_hash=first.trace_hash), *old.members[1:]))
    assert joined(old, new, {}) == joined(old, new, {first.trace_id: "new"}) == new
    assert joined(new, old, {first.trace_id: first.trace_hash}) == old
