"""What models reply, read through real LiteLLM."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop.judges.definitions import Catalogue
from kappaloop.judges.replies import BadReplyError
from kappaloop.judges.unit_replies import read_reply
from tests.support.model_server import Response, calls, filled, first_token, says, score
from tests.support.records import trace, write

FOUR_CALLS = [{"id": number} for number in range(4)]


@pytest.mark.parametrize(
    "reply",
    [
        '<think>maybe {"score":1}</think>{"score":4}',
        'maybe {"score":1}</think>{"score":4}',
        '\n<think>maybe {"score":1}</think>\n{"score":4}',
        'Here it is:\n```json\n{"reason": "a {brace}", "score": 4}\n```',
        '{"reason": "It quotes </think> and {\\"score\\": 1}", "score": 4}',
        '{"score": "4"}',
        '{"score": 4.0}',
        "4",
    ],
)
def test_the_score_is_found_behind_thinking_and_fences(server, ask, reply):
    server.reply(says(reply))
    assert ask().score == 4
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        "Between 1 and 5, this earns 4.0",
        '{"score":3e40}',
        '{"score":NaN}',
        '{"score":true}',
        '{"score":0}',
        '{"score":6}',
        '{"score":4.5}',
        '{"score":null}',
        '{"score":[4]}',
        '{"score":1,"score":5}',
        '{"score":1} or rather {"score":5}',
        '\n<think>perhaps {"score":1}',
        '{"reason": "broken, {"score": 5}',
        "",
        None,
    ],
)
def test_a_doubtful_reply_is_asked_again_and_never_becomes_a_score(server, ask, reply):
    server.reply(says(reply))
    verdict = ask()
    assert (verdict.status, verdict.score) == ("error", None)
    assert len(server.requests) == verdict.usage.model_calls == 3
    assert server.requests[1].prompt != server.requests[0].prompt


def test_a_good_second_reply_is_used_and_both_are_paid_for(server, ask):
    server.reply(says('{"score":3e40}'), score(2))
    verdict = ask()
    assert (verdict.score, verdict.usage.input_tokens, verdict.usage.output_tokens) == (2, 200, 20)


def test_a_reply_with_no_choice_is_an_error(server, ask):
    server.reply(Response({**score(5).body, "choices": []}))
    assert ask().status == "error"


def test_a_cut_off_reply_gets_more_room(server, ask):
    server.reply(says('{"score": 4, "reason": "The pl', finish_reason="length"), score(3))
    assert ask().score == 3
    assert [request.body["max_tokens"] for request in server.requests] == [2048, 4096]


def test_a_reply_that_is_always_cut_off_names_the_limit(server, ask):
    server.reply(says('{"score": 4, "reason": "The pl', finish_reason="length"))
    verdict = ask()
    assert (verdict.status, verdict.score) == ("error", None)
    assert "max_tokens=8192" in verdict.reason


def test_only_steps_that_exist_are_cited(server, ask):
    server.reply(says({"reason": "Why.", "steps": [2, 1, 2, 99, "x"], "score": 3}))
    verdict = ask("reasoning_coherence")
    assert (verdict.reason, verdict.cited_steps) == ("Why.", (1, 2))


def test_the_argument_score_is_the_share_of_correct_calls(server, ask):
    server.reply(calls(True, False, True, True))
    verdict = ask("argument_correctness", trace(arguments=FOUR_CALLS))
    assert verdict.score == 0.75
    assert [call.call for call in verdict.calls if not call.correct] == [2]


@pytest.mark.parametrize(
    "reply",
    [
        calls(True),
        calls(),
        calls(*[True] * 5),
        calls(True, True, True, "maybe"),
        calls(True, True, True, None),
        says({"calls": [{"call": 1, "correct": True}] * 4}),
    ],
)
def test_every_call_needs_exactly_one_verdict(server, ask, reply):
    server.reply(reply)
    verdict = ask("argument_correctness", trace(arguments=FOUR_CALLS))
    assert (verdict.status, verdict.score) == ("error", None)


@pytest.mark.parametrize(("word", "expected"), [("No, step 2 was skipped", 0), ("incorrect", 0), ("Correct.", 1)])
def test_a_call_verdict_in_words_is_matched_whole(server, ask, word, expected):
    server.reply(calls(word))
    assert ask("argument_correctness").score == expected


@pytest.mark.parametrize(
    ("names", "reply", "expected"),
    [
        (("yes", "no"), "No, step 2 was skipped", 0),
        (("yes", "no"), "No step was skipped", None),
        (("coherent", "incoherent"), "incoherent", 0),
        (("coherent", "incoherent"), '{"score": "Incoherent"}', 0),
        (("coherent", "incoherent"), "coherent", 1),
        (("coherent", "incoherent"), "not coherent", None),
    ],
)
def test_named_levels_are_matched_whole_and_unknown_never_passes(server, ask, names, reply, expected):
    levels = f"[{{score: 1, name: {names[0]}, description: Good.}}, {{score: 0, name: {names[1]}, description: Bad.}}]"
    write("judges/binary.yaml", f"question: Is it good?\npass_level: 1\nlevels: {levels}")
    write("prompts/binary.j2", "{{ trace }} {{ question }}")
    server.reply(says(reply))
    assert ask("binary").score == expected


def test_score_only_gives_the_mean_level_under_the_first_token(server, ask):
    server.reply(first_token({"4": 0.4, " 5": 0.2, "2": 0.2, "The": 0.2}))
    assert ask(score_only=True).score == pytest.approx((4 * 0.4 + 5 * 0.2 + 2 * 0.2) / 0.8)
    assert (server.requests[0].body["max_tokens"], server.requests[0].body["logprobs"]) == (1, True)


@pytest.mark.parametrize("reply", [first_token({"The": 0.95, "5": 0.05}), says("The score is 5 or 4")])
def test_score_only_needs_most_of_the_probability_on_the_levels(server, ask, reply):
    server.reply(reply)
    assert ask(score_only=True).status == "error"


def test_score_only_asks_about_each_call_without_its_future(server, ask):
    server.reply(first_token({"Yes": 0.9, "no": 0.1}), first_token({"no": 0.7, "yes": 0.3}))
    verdict = ask("argument_correctness", trace(arguments=[{"id": 11}, {"id": 22}], output="OUTPUT"), score_only=True)
    assert verdict.score == pytest.approx(0.6)
    assert [call.correct for call in verdict.calls] == [True, False]
    assert [request.prompt.count("OUTPUT") for request in server.requests] == [0, 1]
    assert '"id":22' not in server.requests[0].prompt


@pytest.mark.parametrize(
    "reason",
    [r"it read C:\Users\data and paid \$5", 'it said "done", and left', 'the flag was "', 'it ran f("a", {"b": 1})!'],
)
def test_a_stray_quote_or_backslash_in_a_reason_costs_no_verdict(server, ask, reason):
    server.reply(says(f'{{"reason": "{reason}", "score": 4}}'))
    verdict = ask()
    assert (verdict.score, verdict.reason, len(server.requests)) == (4, reason, 1)


@given(st.lists(st.sampled_from(['"', "\\", "}", "{", ",", " ", "ok", '"score": 5', '", "score": 5}', '"reason": "'])))
def test_no_repair_changes_a_score(pieces):
    rubric = Catalogue(Path()).rubric("plan_quality")
    with suppress(BadReplyError):
        assert read_reply(f'{{"reason": "{"".join(pieces)}", "score": 2}}', rubric, trace()).score == 2


def test_a_reply_of_reasoning_alone_is_named(server, ask):
    reply = says("")
    reply.body["choices"][0]["message"]["reasoning_content"] = 'Looks sound. {"reason":"sound","score":4}'
    server.reply(reply)
    verdict = ask()
    assert (verdict.status, verdict.reason) == ("error", "the reply held only reasoning, and no answer")


def test_four_hundred_calls_are_judged_in_parts_with_their_arguments_whole(server, ask):
    arguments = [{"id": number, "note": f"{'word ' * 60}end of {number}."} for number in range(1, 401)]

    def fails_call_333(request):
        reply = filled(request.schema, request.prompt, max)
        assert all(f"end of {each['call']}." in request.prompt for each in reply["calls"])
        return says({"calls": [{**each, "correct": each["call"] != 333} for each in reply["calls"]]})

    server.answer = fails_call_333
    verdict = ask("argument_correctness", trace(arguments=arguments))
    assert (len(server.requests), verdict.score) == (10, 399 / 400)
    assert [call.correct for call in verdict.calls].index(False) == 332
