import shutil

from tests.support.accounts import chosen
from tests.support.study import stored_labels, write_study


def test_a_restored_store_goes_on_with_its_project_and_a_pull_leaves_a_correction(as_team_server, accounts, sweep, cli):
    write_study([None] * 4)
    sweep("--judge plan_quality")
    cli("sample --size 4")
    project = cli("labels push --json").json["project"]
    first, tasks = accounts[0], accounts[0].tasks(project)
    corrected = first.annotate(tasks[0], chosen(plan_quality=2))
    cli("labels pull")
    (label,) = stored_labels()
    cli(f"labels set {label.trace_id} --annotator {first.email} --score 5")
    cli("labels save kept.jsonl")

    shutil.rmtree(".kappaloop")
    sweep("--judge plan_quality")
    cli("labels import kept.jsonl")
    cli("labels push --json").shows(project=project, pushed=0)
    first.annotate(tasks[1], chosen(plan_quality=4))
    cli("labels pull --json").shows(imported=1, already_stored=1)
    first.json("DELETE", f"/api/annotations/{corrected}")
    cli("labels pull")
    assert sorted((each.level, each.sample) for each in stored_labels()) == [(4, 1), (5, 1)]
