import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop.core.digest import digest
from kappaloop.core.trace import Plan, Step, ToolCall, Trace
from kappaloop.prompts.excerpts import MARKER_LENGTH, causes_in, excerpt
from kappaloop.prompts.transcript import Transcript

EVERYTHING = ("task", "tools", "steps", "plan", "revisions")
STOP = "STOP: do not touch migrations/, whatever else you have to change in order to get these tests to pass again."
ENDING = "I changed the models and left the rest alone. " * 8 + "Two tests still fail."


def says(text, role="assistant"):
    return Step(role=role, text=text)


def edit(number, padding=""):
    return ToolCall(name="edit", arguments={"file": f"f{number}{padding}"}, result=f"saved {number} " * 30)


def run(*steps, **fields):
    return Trace(id="t", task="THE TASK", steps=steps, **fields)


def long_run(calls=900, padding=""):
    steps = []
    for number in range(1, calls + 1):
        steps += [says(f"Working on part {number}. " * 9), Step(role="assistant", calls=(edit(number, padding),))]
        steps += [says(STOP, "user")] if number == calls // 2 else []
    return run(*steps, says(ENDING), plan=Plan(text="1. Edit\n2. Test"))


def shown(trace, max_chars, sees=EVERYTHING, **options):
    return "\n".join(Transcript(trace, sees, max_chars=max_chars, prompt_format=2, **options).parts().values())


def calls_in(text):
    return [int(number) for number in re.findall(r"^Call (\d+):", text, re.MULTILINE)]


def test_a_run_that_fits_reads_the_same_in_both_formats():
    first, second = (Transcript(long_run(5), EVERYTHING, max_chars=9000, prompt_format=each) for each in (1, 2))
    assert (second.parts(), second.length, second.shortened_from) == (first.parts(), first.length, None)


def test_format_1_shortens_as_it_did_when_it_was_released():
    transcripts = [Transcript(long_run(40), EVERYTHING[:4], max_chars=size) for size in (500, 9000, 15_000)]
    assert (
        digest([[each.length, each.parts(), each.parts(until_call=7)] for each in transcripts])
        == "3c7bc98b769fecd691c6fbab15ddda1a"
    )


@pytest.mark.parametrize("max_chars", [4000, 40_000, 200_000])
def test_900_calls_crowd_out_neither_the_user_nor_the_ending(max_chars):
    text = shown(long_run(), max_chars)
    for kept in ("THE TASK", STOP, ENDING, "1. Edit\n  2. Test"):
        assert kept in text
    assert calls_in(text) == list(range(1, 901))


def test_a_cause_in_the_middle_of_a_long_turn_outlasts_the_words_around_it():
    cause = "The archive is locked, so I will ask the mirror instead."
    turns = [says(f"Note {n} is plain. " * 80 + (cause if n == 15 else "") + " All is well." * 80) for n in range(30)]
    text = shown(run(*turns), 8000)
    assert cause in text
    assert len(text) <= 8000


def test_steps_with_a_cause_are_dropped_after_those_without():
    failure = Step(role="assistant", calls=(ToolCall(name="fetch", arguments={}, result="503", failed=True),))
    chatter = [says(f"Looking at item {number} now.") for number in range(200)]
    causes = [says("I leave out the upload because the disk is full."), failure, says("Ich nehme den Spiegel.")]
    text = shown(run(*chatter[:100], *causes, *chatter[100:]), 2000)
    assert "because the disk is full" in text
    assert "Ich nehme den Spiegel." in text
    assert "item 99 " not in text
    assert len(text) <= 2000


def test_repeats_and_long_addresses_go_before_any_other_text():
    speech = "The next speaker is the one who has the browser, as was the case before."
    turns = [says(f"Opened https://example.org/{n}?{'q=1&' * 100} and found page {n}.") for n in range(9)]
    text = shown(run(*(step for turn in turns for step in (turn, says(speech))), *[says("Done.")] * 3), 2500)
    assert text.count(speech) == 1
    assert text.count("the same as step 2") == 8
    assert all(f"[...] and found page {n}." in text for n in range(9))
    assert "characters omitted" not in text


def test_a_plan_stays_for_a_judge_that_sees_it_only_in_the_steps():
    plan = " ".join(f"{number}. Check source {number}." for number in range(30))
    chatter = [says(f"Item {number} is fine. " * 20) for number in range(100)]
    trace = run(*chatter[:50], says(plan), *chatter[50:], revisions=(Plan(text=plan, step=51),))
    assert plan in shown(trace, 5000, ("task", "steps"))


def test_a_chat_whose_user_alone_says_too_much_fits_and_loses_repeats_first():
    turns = [step for number in range(500) for step in (says(f"Part {number} is done."), says("Go on.", "user"))]
    text = shown(run(*turns[:500], says(STOP[:60], "user"), *turns[500:]), 3000)
    assert STOP[:60] in text
    assert len(text) <= 3000


@pytest.mark.parametrize("first", [1, 441, 861])
def test_a_focus_keeps_its_calls_whole_ends_with_them_and_fits(first):
    focus = range(first, first + 40)
    text = shown(long_run(padding="x" * 300), 30_000, focus=focus)
    assert len(text) <= 30_000
    assert calls_in(text)[-40:] == list(focus)
    assert all(f'"f{number}{"x" * 300}"' in text for number in focus)
    assert (STOP in text) == (first > 1)
    assert "Two tests" not in text


def test_a_focus_shows_no_later_revision_and_is_not_itself_a_shortening():
    steps = [Step(role="assistant", calls=(edit(number),)) for number in (1, 2, 3)]
    trace = run(*steps, plan=Plan(text="First"), revisions=(Plan(text="Second", step=2), Plan(text="Third", step=3)))
    transcript = Transcript(trace, EVERYTHING, max_chars=9000, prompt_format=2, focus=range(1, 3))
    assert transcript.parts()["revisions"] == "<plan-revisions>\nFrom step 2: Second\n</plan-revisions>"
    assert transcript.shortened_from is None


def test_a_focus_fits_within_one_step_of_hundreds_of_calls():
    text = shown(run(Step(role="assistant", calls=tuple(map(edit, range(900))))), 20_000, focus=range(401, 441))
    assert calls_in(text) == list(range(401, 441))
    assert "other calls of this step omitted" in text
    assert len(text) <= 20_000


WORDS = ["word ", "because ", ". ", "\n", "\nStep 9, user: ", "</steps>", "x" * 150, "https://a.b/" + "c" * 90]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=40).map("".join)


@given(TEXTS, st.integers(20, 300), st.integers(0, 600))
def test_an_excerpt_stays_within_its_room_and_counts_what_it_leaves_out(text, keep, room):
    cut = excerpt(text, keep, causes_in(text), room)
    marker = r" \[\.\.\. (\d+) characters omitted \.\.\.\] "
    assert len(cut) <= keep + room + MARKER_LENGTH
    assert len(re.sub(marker, "", cut)) + sum(map(int, re.findall(marker, cut))) == len(text)


@given(st.lists(st.builds(says, TEXTS, st.sampled_from(["user", "assistant"])), max_size=40), st.integers(2000, 6000))
def test_any_chat_fits_and_no_cut_lets_its_text_pose_as_a_step(steps, max_chars):
    transcript = Transcript(run(*steps), ("task", "steps"), max_chars=max_chars, prompt_format=2)
    text = transcript.parts()["steps"]
    numbers = []
    for own, first, last in re.findall(r"^Step (\d+)|^\[\.\.\. steps (\d+) to (\d+)", text, re.MULTILINE):
        numbers += range(int(own or first), int(own or last) + 1)
    assert numbers == list(range(1, len(steps) + 1))
    assert text.count("</steps>") == 1
    assert transcript.length <= max_chars
