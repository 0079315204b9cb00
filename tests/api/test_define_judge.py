import shutil
from pathlib import Path

import pytest

from kappaloop import CalibratedJudge, InputError, Project, define_judge
from kappaloop.judges.definitions import Catalogue
from tests.support.chats import MODEL, chat, chats, labels_of, tells_politeness
from tests.support.model_server import calls, score
from tests.support.records import trace, write

QUESTION = "Was the agent polite?"
FILE = Path("judges/polite.yaml")


@pytest.fixture
def sweep(server):
    server.answer = lambda request: score(1)
    return lambda judge, traces=None: Project(api_base=server.url).sweep(traces or trace(), judges=judge, models=MODEL)


def from_files(name="polite"):
    return Catalogue(Path()).judge(name, MODEL, defaults={}, overrides={})


def test_a_question_alone_is_the_same_judge_in_code_and_in_yaml(server, sweep):
    write(FILE, f"question: {QUESTION}")
    from_yaml = from_files()
    assert (from_yaml.rubric.scale, from_yaml.rubric.pass_level) == ((0, 1), 1)
    sweep("polite")
    assert f"{QUESTION}" in server.requests[0].prompt
    assert "1: Yes.\n0: No." in server.requests[0].prompt
    FILE.unlink()
    assert sweep(define_judge("polite", question=QUESTION)).model_calls == 0
    assert from_files() == from_yaml


def test_a_calibrated_judge_from_code_ships_as_one_file(server):
    server.answer = tells_politeness
    project = Project("project", api_base=server.url)
    project.sweep(chats(60), judges=define_judge("polite", QUESTION), models=MODEL)
    project.import_labels(labels_of(chats(60)))
    project.calibrate()
    shutil.copy("project/calibration/polite.json", ".")
    shutil.rmtree("project")
    assert CalibratedJudge.load("polite.json", api_base=server.url)(chat(1, polite=True)).passed


@pytest.mark.parametrize(("top", "pass_level"), [(2, 2), (3, 3), (4, 3), (5, 4)])
def test_the_upper_half_of_the_levels_passes(top, pass_level):
    levels = {level: f"Level {level}." for level in range(1, top + 1)}
    assert define_judge("polite", QUESTION, levels=levels).pass_level == pass_level
    listed = [{"score": level, "description": text} for level, text in levels.items()]
    assert define_judge("polite", QUESTION, levels=listed, pass_level=2).pass_level == 2


def test_a_question_about_calls_needs_nothing_else(server, sweep):
    server.answer = lambda request: calls(True, False)
    needed = define_judge("needed", "Was the call needed?", unit="call")
    swept = sweep(needed, trace(arguments=[{"id": 1}, {"id": 2}]))
    assert swept.verdicts[["score", "wrong_calls"]].to_numpy().tolist() == [[0.5, [2]]]


@pytest.mark.parametrize(
    "template", ["{{ trace }}\n\n# Be strict: {{ question }}  \n\tnaïve", Path("own.j2"), "own.j2"]
)
def test_a_template_is_text_or_a_file_and_is_saved_exactly(server, sweep, template):
    text = "{{ trace }}\n\n# Be strict: {{ question }}  \n\tnaïve"
    write("own.j2", text)
    sweep(define_judge("polite", QUESTION, template=template))
    assert f"# Be strict: {QUESTION}" in server.requests[0].prompt
    assert from_files().template == text


def test_a_judge_named_as_one_on_request_inherits_nothing(server, sweep):
    sweep(define_judge("policy_adherence", QUESTION))
    assert sweep("policy_adherence").reused == 1
    assert len(server.requests) == 1


def test_a_judge_that_sees_the_plan_does_not_score_a_run_without_one(sweep):
    assert sweep(define_judge("short_plan", "Is the plan short?", sees="plan"), trace(plan=None)).not_applicable == 1


def test_a_sweep_that_never_started_leaves_the_files_alone(sweep):
    sweep(define_judge("polite", QUESTION))
    for name in ("polite", "brief"):
        with pytest.raises(InputError, match="no such file"):
            sweep(define_judge(name, "Was it brief?"), "absent.jsonl")
    assert (from_files().rubric.question, list(FILE.parent.iterdir())) == (QUESTION, [FILE])


def test_one_definition_never_gets_the_results_of_another(server):
    server.answer = tells_politeness
    project, runs = Project(api_base=server.url), chats(60)
    old, new = define_judge("polite", QUESTION), define_judge("polite", "Was it kind?")
    project.sweep(runs, judges=old, models=MODEL)
    project.import_labels(labels_of(runs))
    project.calibrate(judges=old)
    for method in (project.verdicts, project.sample, project.calibrate, project.report):
        with pytest.raises(InputError, match="differs from the one that was swept last"):
            method(judges=new)

    with pytest.warns(UserWarning, match="polite has labels that answer another question"):
        project.sweep(runs, judges=new, models=MODEL)
    with pytest.raises(InputError, match="differs from the one that was swept last"):
        project.verdicts(judges=old)
    for use in (lambda: project.judge(new), lambda: project.check(runs, judges=new, min_pass_rate=0.1)):
        with pytest.raises(InputError, match=f"differs from the one that was calibrated, which asks '{QUESTION[:-1]}"):
            use()
    assert project.judge(old).trust == "trusted"


def test_a_new_definition_replaces_the_file_that_the_last_one_wrote(sweep):
    sweep(define_judge("polite", QUESTION))
    assert sweep(define_judge("polite", "Was it kind?")).model_calls == 1
    assert from_files().rubric.question == "Was it kind?"


@pytest.mark.parametrize(
    "edit",
    [lambda text: text.replace("polite?", "kind?"), lambda text: f"{text}# Mine.\n", lambda _: "question: Kind?"],
)
def test_a_file_that_a_person_edited_is_never_replaced(server, sweep, edit):
    sweep(define_judge("polite", QUESTION))
    write(FILE, edited := edit(FILE.read_text()))
    with pytest.raises(InputError, match=r"polite\.yaml was written or edited by hand.*judges=\['polite'\]"):
        sweep(define_judge("polite", "Was it brief?"))
    assert (FILE.read_text(), len(server.requests)) == (edited, 1)


def test_a_hand_written_file_that_says_the_same_is_kept(sweep):
    write(FILE, text := f"# Ours.\nquestion: {QUESTION}\n")
    assert sweep(define_judge("polite", QUESTION)).scored == 1
    assert FILE.read_text() == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "../polite"}, "cannot name a judge"),
        ({"question": " "}, "question: String should have at least 1 character"),
        ({"levels": ["bad", "good"]}, "each with a score and a description"),
        ({"levels": range(1, 6)}, "each with a score and a description"),
        ({"name": "Plan quality"}, "is a built-in judge"),
        ({"temperature": 0}, r"goes in define_judge\(settings="),
        ({"levels": 5}, "`levels` should be a dict or a list"),
        ({"levels": {1: "Only one."}}, "levels: give two or more"),
        ({"levels": {"good": "Yes.", "bad": "No."}}, "levels.1.score"),
        ({"pass_level": 0}, r"pass_level must be one of \[1\]"),
        ({"unit": "turn"}, "`unit` should be 'trace' or 'call' or 'step'"),
        ({"template": "Be strict."}, "is Jinja text that shows the run"),
        ({"settings": {"max_token": 9}}, "settings.max_token: unknown key"),
    ],
)
def test_a_wrong_definition_is_refused_with_the_fix(arguments, message):
    with pytest.raises(InputError, match=message):
        define_judge(**{"name": "polite", "question": QUESTION, **arguments})
