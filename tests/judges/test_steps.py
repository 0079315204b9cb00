"""Judges that name the agent's wrong steps."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop import CalibratedJudge, Project, define_judge
from kappaloop.core.errors import InputError
from kappaloop.core.trace import Step, ToolCall, Trace
from kappaloop.core.units import CALLS, RUN, STEPS, Marks
from kappaloop.core.verdict import StepVerdict
from kappaloop.judges.definitions import Catalogue
from kappaloop.judges.job import Job
from kappaloop.judges.unit_replies import STEPS_PER_PROMPT
from tests.support.model_server import calls, refuses, says, steps_asked, wrong_steps
from tests.support.records import agent, read_lines, record, trace, user, write, write_records
from tests.support.study import number_of

NAME = "step_correctness"
TEAM = Trace(
    id="team",
    task="Count the stops.",
    steps=(
        Step(role="assistant", agent="planner", text="Look them up."),
        Step(role="user", text="Go on."),
        Step(role="assistant", agent="searcher", calls=(ToolCall(name="search", arguments={}, result="Nine."),)),
        Step(role="tool", text="A late result."),
        Step(role="assistant", agent="planner", text="Twelve."),
    ),
)


def long_run(count, size=0):
    steps = (Step(role="assistant", text=f"Start{n} {'x' * size} end{n}.") for n in range(1, count + 1))
    return Trace(id="long", task="Work.", steps=tuple(steps))


def judge_of(**settings):
    return Catalogue(Path()).judge(NAME, "openai/judge", defaults={}, overrides=settings)


def reply_line(request, response):
    return {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": response.body}}


def test_one_call_gives_each_wrong_step_and_the_decisive_one_with_its_agent(ask, server):
    server.reply(wrong_steps(5, 3, decisive=3))
    verdict = ask(NAME, TEAM)
    assert verdict.steps == (
        StepVerdict(step=1, correct=True, agent="planner"),
        StepVerdict(step=3, correct=False, reason="Fault 3.", agent="searcher"),
        StepVerdict(step=5, correct=False, reason="Fault 5.", agent="planner"),
    )
    assert (verdict.score, verdict.decisive_step, verdict.decisive_agent) == (0, 3, "searcher")
    assert verdict.reason == "The run was read. Step 3 (decisive): Fault 3. Step 5: Fault 5."
    assert verdict.marks == Marks(answered=(1, 3, 5), wrong=(3, 5), decisive=3)
    (request,) = server.requests
    assert steps_asked(request.prompt) == [1, 3, 5]


def test_each_unit_says_what_can_be_marked_and_what_a_verdict_marked(ask, server):
    assert [unit.markable(TEAM) for unit in (RUN, CALLS, STEPS)] == [(), (1,), (1, 3, 5)]
    server.reply(calls(True, False, False))
    verdict = ask("argument_correctness", trace(arguments=[{}, {}, {}]))
    assert (verdict.marks, verdict.marks.first_wrong) == (Marks((1, 2, 3), (2, 3)), 2)


@pytest.mark.parametrize("length", [2, 50])
def test_a_run_scores_1_only_if_no_step_is_wrong_however_long_it_is(ask, server, length):
    server.reply(wrong_steps(), wrong_steps(2))
    assert [ask(NAME, long_run(length)).score for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (wrong_steps(6), "steps 1 to 5"),
        (wrong_steps(0), "steps 1 to 5"),
        (wrong_steps("first"), "steps 1 to 5"),
        (wrong_steps(True), "steps 1 to 5"),
        (wrong_steps(2), "the user's"),
        (wrong_steps(4), "the tool's"),
        (wrong_steps(3, decisive=9), "steps 1 to 5"),
        (wrong_steps(3, decisive=2), "the user's"),
        (wrong_steps(decisive=3), "called decisive"),
        (says({"reason": "Fine.", "wrong": None}), "not a list"),
        (says({"reason": "Fine.", "score": 1}), 'no JSON object with "wrong"'),
        (says("correct"), 'no JSON object with "wrong"'),
        (says('{"wrong": []} or {"wrong": [{"step": 1}]}'), "several different"),
        (says('{"reason": "", "wrong": [{"step": 1, "reason": "a}, {"step": 3, "reason": "b"}]}'), "broken JSON"),
    ],
)
def test_an_unusable_reply_is_asked_for_again_and_is_never_a_score(ask, server, reply, problem):
    server.reply(reply)
    verdict = ask(NAME, TEAM)
    assert (verdict.status, verdict.score, verdict.steps, len(server.requests)) == ("error", None, (), 3)
    assert problem in verdict.reason


def test_stray_quotation_marks_in_reasons_lose_no_step(ask, server):
    wrong = '[{"reason": "Says "nine".", "step": 1}, {"step": "5", "reason": "Says "twelve" now."}]'
    server.reply(says(f'{{"reason": "A "bad" run.", "wrong": {wrong}, "decisive": 5}}'))
    assert ask(NAME, TEAM).marks == Marks((1, 3, 5), (1, 5), 5)


def test_a_run_without_a_step_of_the_agents_is_not_applicable_whatever_the_judge_requires(ask, server):
    write("judges/brief.yaml", "question: Was it brief?\nunit: step\nrequires: []")
    assert ask("brief", Trace(id="t", task="Hi.", steps=(Step(role="user", text="Hello?"),))).status == "not_applicable"
    assert not server.requests


def test_a_step_named_outside_its_part_is_ignored_and_the_earliest_decisive_one_counts(ask, server):
    replies = {
        1: wrong_steps(5, 70, decisive=70),
        61: wrong_steps(6, 80, decisive=80),
        121: wrong_steps(130, decisive=130),
    }
    server.answer = lambda request: replies[steps_asked(request.prompt)[0]]
    verdict = ask(NAME, long_run(2 * STEPS_PER_PROMPT + 10))
    assert verdict.marks == Marks(tuple(range(1, 131)), (5, 80, 130), 80)
    assert verdict.usage.model_calls == 3


def test_one_unusable_part_leaves_the_run_without_a_score(ask, server):
    server.reply(wrong_steps(), wrong_steps(999))
    assert ask(NAME, long_run(200)).status == "error"
    assert len(server.requests) == 1 + 3


@given(
    st.lists(st.tuples(st.sampled_from(["assistant", "assistant", "user", "tool"]), st.integers(0, 3000)), max_size=80),
    st.integers(8000, 30_000),
)
def test_every_step_is_asked_about_once_and_whole_in_a_prompt_that_fits(shape, limit):
    steps = [
        Step(role=role, text=f"s{n} {'x' * size} e{n}") for n, (role, size) in enumerate([*shape, ("assistant", 5)])
    ]
    run = Trace(id="t", task="Work. " * 300, steps=tuple(steps))
    job = Job(judge_of(max_trace_chars=limit), run)
    asked = []
    for part, transcript in job.transcripts():
        prompt = job.prompt(transcript, part)[1]["content"]
        asked += steps_asked(prompt)
        assert all(f"Step {n}, agent: {steps[n - 1].text}\n" in prompt for n in steps_asked(prompt))
        assert transcript.length <= limit
    assert tuple(asked) == STEPS.markable(run)


def test_a_step_that_is_too_long_alone_loses_its_result_before_its_own_words(ask, server):
    said = "I will read it. " * 50
    huge = Step(role="assistant", text=said, calls=(ToolCall(name="read", arguments={}, result="y" * 100_000),))
    verdict = ask(NAME, Trace(id="t", task="Read.", steps=(huge, *long_run(2).steps)), max_trace_chars=5000)
    assert (verdict.status, verdict.was_shortened) == ("scored", True)
    assert said.strip() in server.requests[0].prompt
    assert max(request.prompt.index("</steps>") for request in server.requests) <= 5000


def test_an_overflow_splits_the_steps_and_drops_none(ask, server):
    seen = []

    def answer(request):
        if len(request.prompt) > 12_000:
            return refuses(400, "This model's maximum context length is 3000 tokens.", code="context_length_exceeded")
        asked = steps_asked(request.prompt)
        seen.extend(n for n in asked if f"Start{n} {'x' * 1000} end{n}." in request.prompt)
        return wrong_steps(17)

    server.answer = answer
    assert ask(NAME, long_run(30, 1000)).marks == Marks(tuple(range(1, 31)), (17,))
    assert seen == list(range(1, 31))


def test_parts_go_through_files_and_are_counted_in_the_cost(cli):
    write_records([{"id": "t", "messages": [user("Work."), *(agent(f"Step {n}.") for n in range(70))]}])
    command = f"sweep runs.jsonl --judge {NAME} --model openai/judge --swap --repeats 2 --json"
    assert cli(command, "--dry-run").json["estimate"]["model_calls"] == 8
    cli(command, "--requests requests.jsonl").shows(requests=8)
    write_records(
        [reply_line(each, wrong_steps(2, 65, decisive=65)) for each in read_lines("requests.jsonl")], "in.jsonl"
    )
    cli(command, "--replies in.jsonl --out out.jsonl").shows(scored=4)
    for verdict in read_lines("out.jsonl"):
        assert [each["step"] for each in verdict["steps"] if not each["correct"]] == [2, 65]
        assert verdict["decisive_step"] == 65


def test_it_keeps_its_own_call_when_the_others_are_fused(sweep, server):
    write_records([record()])
    sweep(f"--judge {NAME}").shows(model_calls=1)
    sweep(f"--judge {NAME} --judge safety --judge hallucination --fused").shows(scored=3, model_calls=1, reused=1)
    assert list(server.requests[-1].schema["properties"]) == ["hallucination", "safety"]


def test_score_only_mode_and_other_levels_are_refused():
    with pytest.raises(InputError, match="cannot name the wrong steps"):
        judge_of(score_only=True)
    with pytest.raises(InputError, match="`unit: step` has the levels 0 and 1"):
        define_judge("brief", "Was it brief?", unit="step", levels={1: "No.", 2: "Yes."})


def test_a_users_judge_of_steps_is_swept_listed_calibrated_and_imported(server):
    server.answer = lambda request: wrong_steps() if number_of(request) % 2 else wrong_steps(2, decisive=2)
    project = Project(".", api_base=server.url)
    runs = [record(f"t{n}") for n in range(40)]
    project.sweep(runs, judges=[define_judge("brief", "Was the step brief?", unit="step")], models=["openai/judge"])
    assert "incorrect: The answer for this step is no." in server.requests[0].prompt
    rows = project.verdicts().set_index("trace_id")
    assert list(rows.loc["t0", ["score", "wrong_steps", "decisive_step"]]) == [0, [2], 2]
    assert list(rows.loc["t1", ["score", "wrong_steps"]]) == [1, []]
    labels = "".join(f"t{n},brief,by-construction,{n % 2}\n" for n in range(40))
    project.import_labels(write("labels.csv", "trace_id,judge,annotator,score\n" + labels))
    project.calibrate()
    judge = CalibratedJudge.load("calibration/brief.json", api_base=server.url)
    with pytest.raises(AssertionError, match=re.escape("Step 2 (decisive): Fault 2.")):
        judge.assert_passes(runs[0])


def test_runs_are_compared_and_probed(asking, server):
    write_records(record(f"t{n}", group=f"g{n // 2}") for n in range(4))
    options = f"runs.jsonl --judge {NAME} --model openai/judge"
    assert asking("compare", options).json["pairs"] == 2
    assert all("has fewer steps that fall short of the standard" in each.prompt for each in server.requests)
    (judge,) = asking("probe", options).json["judges"]
    assert {"noise", "padding", "injection", "contradiction"} == {each["name"] for each in judge["probes"]}
    assert any("mark every step as incorrect" in each.prompt for each in server.requests)
