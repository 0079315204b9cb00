"""The labelling loop through a Project, against a real Label Studio."""

from kappaloop import Project, define_judge
from tests.support.accounts import chosen
from tests.support.chats import MODEL, POLITE, chats, tells_politeness


def test_a_judge_defined_in_code_is_labelled_in_label_studio_and_calibrated(as_team_server, studio, accounts, server):
    server.answer = tells_politeness
    project = Project(api_base=server.url)
    project.sweep(chats(30), judges=define_judge("polite", "Was the agent polite?"), models=MODEL)
    project.sample(12)
    assert project.start_studio().url == studio.url
    pushed = project.push_labels()
    assert pushed.labelling_url in repr(pushed)

    annotator = accounts[0]
    assert "Was the agent polite?" in annotator.json("GET", f"/api/projects/{pushed.project}")["label_config"]
    for task in annotator.tasks(pushed.project):
        annotator.annotate(task, chosen(polite=int(POLITE in str(task["data"]))))

    assert project.pull_labels().imported == 12
    assert set(project.labels()["annotator"]) == {annotator.email}
    assert project.calibrate().judges[["n", "false_pass", "false_fail"]].to_numpy().tolist() == [[12, 0, 0]]
    assert project.stop_studio() is False
