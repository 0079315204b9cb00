"""Joining the turns of a session into one run."""

import gzip
import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop import InputError, Project, iter_traces, load_traces
from kappaloop.core.span import Tokens
from tests.support.records import agent, record, result, user, write, write_records
from tests.support.spans import model_span
from tests.support.turns import REPLAYS, as_chat_logs, as_spans

pytestmark = pytest.mark.filterwarnings("ignore:Traces with", "ignore:Sessions with a turn")

SYSTEM = {"role": "system", "content": "Be brief."}
CHAT = [
    SYSTEM,
    user("Is claim 7 open?"),
    agent("Let me look.", ("c1", "get_claim", {"id": 7})),
    result("c1", "open"),
    agent("It is. Close it?"),
    user("yes"),
    agent("Are you sure?"),
    user("yes"),
    agent(None, ("c2", "close_claim", {"id": 7})),
    result("c2", "closed"),
    agent("Closed."),
]


def joined(*inputs, **options):
    (run,) = load_traces(*inputs, join_sessions=True, **options)
    return run


def whole(messages):
    return load_traces({"messages": messages})[0]


def said(run):
    return [run.task, *(step.text for step in run.steps)]


def turns(*logs):
    return [{"id": f"t{n}", "session": "s", "messages": messages} for n, messages in enumerate(logs)]


@st.composite
def chats(draw):
    """Few words, so that both sides often repeat themselves."""
    messages = [SYSTEM]
    for turn in range(draw(st.integers(1, 5))):
        messages.append(user(draw(st.sampled_from(["yes", "no", "yes please"]))))
        for name in (f"c{turn}{n}" for n in range(draw(st.integers(0, 2)))):
            messages += [agent(draw(st.sampled_from([None, "Wait."])), (name, "look", {"at": 1})), result(name, "seen")]
        messages.append(agent(draw(st.sampled_from(["Done.", "Sure?"]))))
    return messages


@pytest.mark.parametrize("cut", [as_chat_logs, as_spans])
@given(messages=chats(), replay=st.sampled_from(list(REPLAYS)), order=st.randoms(use_true_random=False))
def test_a_chat_cut_into_turns_and_shuffled_comes_back(cut, messages, replay, order):
    pieces = cut("s", messages, replay)
    order.shuffle(pieces)
    assert joined(pieces).hash == whole(messages).hash


@pytest.mark.parametrize("replay", REPLAYS)
def test_real_conversations_come_back(public_data, replay):
    with gzip.open(public_data / "tau_bench" / "traces.jsonl.gz") as file:
        originals = [{"id": each["id"], "messages": each["messages"]} for each in map(json.loads, file)][::20]
    pieces = [turn for each in originals for turn in as_chat_logs(each["id"], each["messages"], replay)]
    random.Random(0).shuffle(pieces)
    back = {run.id: run.hash for run in load_traces(pieces, join_sessions=True)}
    assert back == {run.id: run.hash for run in load_traces(originals)}


@pytest.mark.parametrize("replay", ["whole", "no calls", "last message"])
def test_turns_with_no_time_follow_what_they_replay(replay):
    with pytest.warns(UserWarning, match="Sessions with a turn that has no time: 1"):
        assert joined(as_chat_logs("s", CHAT, replay, timed=False)[::-1]).hash == whole(CHAT).hash


def test_a_turn_said_twice_stays_and_a_file_given_twice_counts_once():
    again = {"session": "s", "input": "yes", "output": "Done."}
    path = write_records([again, again])
    assert said(joined(path, path)) == ["yes", "Done.", "yes", "Done."]


def test_turns_may_share_an_id_and_be_in_several_files_beside_runs_with_no_session():
    first, *others = [turn | {"id": "s"} for turn in as_chat_logs("s", CHAT)]
    files = write_records([*others, record("alone")], "a.jsonl"), write_records([first], "b.jsonl")
    alone, run = load_traces(*files, join_sessions=True)
    assert (alone, run.id, run.hash) == (load_traces(record("alone"))[0], "s", whole(CHAT).hash)


def test_a_session_may_not_take_another_runs_id():
    with pytest.raises(InputError, match="'s' is already used"):
        load_traces([record("s"), *as_chat_logs("s", CHAT)], join_sessions=True)


def test_a_missing_turn_is_taken_from_the_history():
    first, _, third = as_chat_logs("s", CHAT)
    assert joined([first, third]).hash == whole(CHAT).hash

    run = joined([span for span in as_spans("s", CHAT) if span["trace_id"] != "s.1"])
    assert (
        run.steps[2].text == "Earlier in this conversation:\nuser: yes\nagent: Are you sure?\nThe request now:\n\nyes"
    )


A, B = [user("a?"), agent("A.")], [user("b?"), agent("B.")]
ASKS_LEAVE = agent("May I?", ("c", "pay", {}))


@pytest.mark.parametrize(
    ("logs", "texts"),
    [
        ([[agent("Hello."), *A], [agent("Hello."), *A, *B]], ["a?", "Hello.", "A.", "b?", "B."]),
        ([[user("Notes. a?"), A[1]], [*A, *B]], ["Notes. a?", "A.", "b?", "B."]),
        ([A, [*A, *B], [*A, B[0], agent("Better.")]], ["a?", "A.", "b?", "B.", "b?", "Better."]),
        ([A, [*A, *B], [*A, *B]], ["a?", "A.", "b?", "B."]),
        ([A[:1], [*A, *B]], ["a?", "A.", "b?", "B."]),
        ([A[:1], [A[0], *B]], ["a?", "b?", "B."]),
        ([A, [*A, agent("Still there?")]], ["a?", "A.", "Still there?"]),
        ([A, [agent("Still there?"), *B]], ["a?", "A.", "Still there?", "b?", "B."]),
        ([A, [*A, SYSTEM, *B]], ["a?", "A.", "Be brief.", "b?", "B."]),
        ([A, [A[0], agent("Other."), *B]], ["a?", "A.", "a?", "Other.", "b?", "B."]),
    ],
    ids=[
        "greeting",
        "retrieved text",
        "regenerated",
        "logged twice",
        "reply only in history",
        "never answered",
        "unasked after history",
        "unasked",
        "system message",
        "two exchanges of its own",
    ],
)
def test_irregular_histories(logs, texts):
    assert said(joined(turns(*logs))) == texts


def test_a_turn_that_resumes_after_an_approval_completes_the_call():
    done = [A[0], ASKS_LEAVE, result("c", "paid"), agent("Paid.")]
    assert joined(turns([A[0], ASKS_LEAVE], done)).hash == whole(done).hash


def test_only_the_new_lines_of_changed_instructions_are_a_step():
    prompts = [{"role": "system", "content": f"Be brief.\nIt is {time}."} for time in ("9:00", "9:05")]
    run = joined(turns([prompts[0], *A], [prompts[1], *A, *B]))
    assert (run.instructions, said(run)) == (prompts[0]["content"], ["a?", "A.", "It is 9:05.", "b?", "B."])


def test_the_facts_of_the_joined_run():
    def counted(message):
        return message | {"usage": {"prompt_tokens": 10, "completion_tokens": 1}}

    history = [A[0], counted(A[1])]
    first, second = turns(history, [*history, B[0], counted(B[1])])
    first |= {"group": "g", "success": False, "expected": "A", "reference": ["x"], "plan": "Answer a.", "model": "m"}
    first |= {"tools": [{"name": "x"}], "metadata": {"team": "a", "cost": 1, "tier": 2}, "agent_version": "1"}
    second |= {"success": True, "expected": "B", "reference": ["y"], "plan": "Answer b.", "tools": [{"name": "y"}]}
    second |= {"metadata": {"team": "b", "cost": 2, "tier": 2}}
    run = joined([first, second])
    assert (run.id, run.session, run.group, run.model, run.agent_version) == ("s", "s", "g", "m", "1")
    assert (run.success, run.expected, run.metadata) == (True, "B", {"team": "b", "tier": 2})
    assert [each.name for each in (*run.reference, *run.tools)] == ["x", "y", "x", "y"]
    assert (run.plan.text, run.tokens) == ("Answer a.\n\nAnswer b.", Tokens(input=20, output=2))
    assert [step.span_id for step in run.steps if step.role == "assistant"] == [span.id for span in run.spans]

    assert joined([first, second | {"expected": None}]).expected is None
    assert joined(turns(A, B), references={"s": {"expected": 0}}).expected == "0"
    with pytest.warns(UserWarning, match="several agent versions: 1"):
        assert joined([first, second | {"agent_version": "2"}]).agent_version is None


def test_the_answer_to_the_first_request_is_not_expected_of_the_last_turn():
    chat = turns([user("Is claim 7 open?"), agent("Yes.")], [user("Close it."), agent("It is closed.")])
    first, last = {"Is claim 7 open?": {"expected": "Yes"}}, {"Close it.": {"expected": "Closed"}}
    assert joined(chat, references=first).expected is None
    assert joined(chat, references=first | last).expected == "Closed"


def test_a_plan_of_a_later_turn_is_a_revision_at_its_new_step():
    def planning(name):
        return [user(name), agent(f"Plan:\n1. Read {name}\n2. Report", (name, "read", {})), result(name, "ok")]

    run = joined(turns(planning("a"), planning("b")))
    assert (run.plan.step, [plan.step for plan in run.revisions]) == (1, [3])


def _in_spans(key):
    return lambda n, said: model_span("m", None, n, said[:1], said[1], trace_id=f"t{n}", **{key: "s"})


@pytest.mark.parametrize(
    "turn",
    [
        *map(_in_spans, ["gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id", "own.chat"]),
        lambda n, said: {"id": f"t{n}", "sessionId": "s", "input": said[:1], "output": said[1], "observations": []},
        lambda n, said: {
            "id": f"t{n}",
            "run_type": "llm",
            "session_id": f"project-{n}",
            "extra": {"metadata": {"thread_id": "s"}},
            "inputs": {"messages": said[:1]},
            "outputs": {"choices": [{"message": said[1]}]},
        },
        lambda n, said: {
            "info": {"trace_id": f"t{n}", "trace_metadata": {"mlflow.trace.session": "s"}},
            "data": {"spans": [_in_spans("unused")(n, said)]},
        },
    ],
    ids=["gen_ai", "openinference", "adk", "field map", "langfuse", "langsmith", "mlflow"],
)
@pytest.mark.filterwarnings("ignore:No trace has")
def test_each_format_names_its_session(turn):
    assert said(joined([turn(0, A), turn(1, B)], fields={"session": "own.chat"})) == ["a?", "A.", "b?", "B."]


def test_two_users_sessions_of_one_name_stay_apart_in_adk():
    event = {"author": "user", "invocation_id": "i", "content": {"role": "user", "parts": [{"text": "Hi"}]}}
    sessions = [{"id": "s", "app_name": "app", "user_id": name, "events": [event]} for name in "ab"]
    assert [run.id for run in load_traces(sessions, join_sessions=True)] == ["app/a/s", "app/b/s"]


def test_turns_wait_on_disk():
    def peak(sessions):
        logs = ({"session": n % sessions, "input": f"{n}?", "output": "x" * 20_000} for n in range(2 * sessions))
        tracemalloc.start()
        assert sum(1 for _ in iter_traces(logs, join_sessions=True)) == sessions
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(200) - peak(20) < 180 * 2 * 20_000 / 10


def test_the_flag_the_config_the_limit_and_the_hint(cli):
    write_records(as_chat_logs("s", CHAT) + as_chat_logs("other", CHAT[:7]))

    def found(options=""):
        shown = cli(f"traces runs.jsonl --json {options}").json
        return shown["traces"], shown["calls"], any("--join-sessions" in note for note in shown["notes"])

    assert found() == (5, 6, True)
    assert found("--join-sessions --out native.jsonl") == (2, 3, False)
    assert load_traces("native.jsonl") == load_traces("runs.jsonl", join_sessions=True)
    write("kappaloop.yaml", "traces: {join_sessions: true}")
    assert (found("--limit 1"), found("--no-join-sessions")) == ((1, 2, False), (5, 6, True))


def test_a_session_that_has_grown_or_lost_turns_is_explained(sweep):
    pieces = as_chat_logs("s", CHAT)
    options = "--join-sessions --judge safety"
    write_records(pieces[:2])
    sweep(options)
    write_records(pieces[2:])
    assert "turns that this input lacks, such as 's.0'" in " ".join(sweep(options, expect=2).err.split())
    write_records(pieces)
    assert "from 2 to 3 turns. Sweep it with --replace" in " ".join(sweep(options, expect=2).err.split())
    sweep(options, "--replace")


def test_a_check_says_when_it_counts_turns_as_runs(cli):
    write_records(as_chat_logs("s", CHAT))
    apart, together = (
        cli(f"check runs.jsonl --max steps=9 --json {flag}", expect=None) for flag in ("", "--join-sessions")
    )
    assert "Sessions of several turns: 1" in str(apart.json["notes"])
    assert "Sessions" not in str(together.json["notes"])


def test_a_project_takes_the_keyword(server):
    project = Project(".", api_base=server.url)
    project.sweep(as_chat_logs("s", CHAT), judges=["safety"], models=["openai/judge"], join_sessions=True)
    assert (list(project.verdicts()["trace_id"]), len(server.requests)) == (["s"], 1)


def test_turns_that_are_stored_apart_too_are_a_warning(sweep):
    write_records(as_chat_logs("s", CHAT))
    sweep("--judge safety")
    assert "as runs of their own: 3" in " ".join(sweep("--judge safety --join-sessions").err.split())
