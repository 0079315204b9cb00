"""Users' stores and calibration files rest on these values. A change here needs a new format and a migration."""

from kappaloop.core.digest import digest
from kappaloop.core.judge import Judge, Settings
from kappaloop.core.pair import Pair, PairSide
from kappaloop.core.rubric import Rubric
from kappaloop.core.sample import Member, Sample
from kappaloop.prompts.rendering import render
from kappaloop.prompts.transcript import Transcript
from tests.support.records import trace

LEVELS = [{"score": 0, "description": "No."}, {"score": 1, "description": "Yes."}]


def judge(unit="trace", **settings):
    rubric = Rubric(question="Right?", levels=LEVELS, pass_level=1, unit=unit, sees=("task", "tools", "steps", "plan"))
    template = "{{ trace }}{{ reference }}{{ question }}{{ levels }}"
    return Judge(name="right", rubric=rubric, template=template, model="openai/judge", settings=Settings(**settings))


def test_the_keys_of_stored_verdicts_and_labels():
    assert trace().hash == "83ee4938d588bf3a5e364ae96085aeb2"
    assert judge().fingerprint == "6ff52c6f63e4934c54f621e8d5892091"
    assert judge().rubric.version == "8773fac282d679b5f1db7d8b3fac1670"


def test_the_keys_by_which_pushed_tasks_and_sheets_find_their_traces():
    members = tuple(Member(trace_id=name, trace_hash="h", stratum=0, asks=()) for name in "abc")
    sample = Sample(number=1, seed=0, uniform=True, twice=0, rubrics={}, members=members, rounds=(2, 3))
    assert [(item.member.trace_id, item.key) for item in sample.items] == [
        ("a", "k7950a4deb4b0be2"),
        ("b", "kbfe3100f038cf52"),
        ("c", "ke3a60ae7ecc0e5a"),
    ]


def test_the_text_that_prompt_format_1_puts_around_a_template():
    subject = trace(output="long " * 500, reference=[{"name": "get_claim", "arguments": {"id": 7}}])
    transcript = Transcript(subject, judge().rubric.sees, max_chars=1000)
    askings = [
        (judge(), None),
        (judge(score_only=True, reference=True, procedure="Read first."), None),
        (judge("call"), None),
        (judge("call", score_only=True), 1),
    ]
    prompts = [
        render(asked, subject, transcript, order, part=call)
        for asked, call in askings
        for order in ("original", "swapped")
    ]
    assert digest(prompts) == "618e71489cc26c15b2befd06e875181b"


def test_the_keys_and_sides_that_stored_preferences_rest_on():
    runs = [PairSide(trace_id=name, trace_hash="h") for name in "abcdefghi"]
    pairs = [Pair(baseline=runs[0], candidate=run, task="t") for run in runs[1:]]
    assert (pairs[0].hash, pairs[0].key) == ("h+h", "p96326456bc95104")
    assert [pair.people_see_candidate_first for pair in pairs] == [True, True, True, True, False, False, False, False]
