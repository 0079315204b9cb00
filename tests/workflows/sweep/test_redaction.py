import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kappaloop import CalibratedJudge, load_traces
from kappaloop.core.matching import find_spans
from kappaloop.core.redaction import Redactor
from tests.support.records import agent, record, result, user, write, write_records

EMAIL = r"[\w.+-]+@[\w.-]+"
CARD, OTHER = "4111222233334444", 5500666677778888


def test_no_match_reaches_a_model_a_sheet_or_the_imported_judge(cli, sweep, server):
    messages = [
        {"role": "system", "content": f"Never say {CARD}."},
        user(f"Refund {CARD} to pat@example.com."),
        {**agent(f"Using {CARD}", ("c", "refund", {CARD: [OTHER]})), "reasoning_content": CARD, "name": CARD},
        result("c", json.dumps({"card": CARD})),
    ]
    tools = [{"name": "refund", "description": CARD, "parameters": {"default": OTHER}}]
    reference = [{"name": "refund", "arguments": {"card": CARD}}]
    write_records([record(messages=messages, tools=tools, plan=[f"Refund {CARD}"], reference=reference)])
    write("kappaloop.yaml", "settings:\n  redact: ['\\d{16}']")
    write("judges/plan_adherence.yaml", "settings:\n  redact: ['\\S+@\\S+']")
    sweep("--judge plan_adherence --reference --procedure", write("procedure.txt", f"Only {OTHER} may be used."))
    cli("sample")
    cli("labels export sheet.csv")
    cli("labels import", write("labels.csv", "trace_id,judge,annotator,score\nt1,plan_adherence,a,5"))
    cli("calibrate")
    judge = CalibratedJudge.load("calibration/plan_adherence.json", api_base=server.url, allow_untrusted=True)
    assert judge(load_traces("runs.jsonl")[0]).status == "scored"

    sent = [request.prompt for request in server.requests] + [Path("sheet.csv").read_text()]
    assert len(sent) == 3
    assert [secret for secret in (CARD, str(OTHER), "pat@") for text in sent if secret in text] == []
    assert all("Refund [redacted 1] to [redacted 2]" in text for text in sent)


def test_overlapping_patterns_hide_the_whole_of_both_and_equal_values_match():
    redactor = Redactor([r"\d+", r"id-\d+-\w+", "x*"])
    assert redactor.text("id-7-secret, 12, 13, 12") == "[redacted 1], [redacted 2], [redacted 3], [redacted 2]"


@pytest.mark.parametrize(
    ("pattern", "message"), [("'(a'", "is not a regular expression"), ('"\\bword"', "single quotes")]
)
def test_a_pattern_that_could_not_work_is_refused(cli, pattern, message):
    write("kappaloop.yaml", f"settings:\n  redact: [{pattern}]")
    assert message in cli("sample", expect=2).err


@given(
    pattern=st.sampled_from(
        [
            EMAIL,
            r"\w+@\w",
            r"(?i)[a-c]+?@|b*",
            r"\d+1|a@",
            r"[^@]++@.",
            r"\S+(?<=a)@",
            r"[]a]+@",
            r"[\]a]+\b",
            r"^a|\bb",
        ]
    ),
    text=st.text("aAb1@. ]²\u0301\x1c", max_size=14),
)
@settings(max_examples=600)
def test_a_pattern_finds_what_pythons_re_finds(pattern, text):
    assert find_spans([pattern], [text])[text] == [found.span() for found in re.finditer(pattern, text) if found[0]]


def test_the_manuals_pattern_for_addresses_gets_through_megabytes_of_hex():
    # Quadratic time would be hours here, and would meet the limit.
    dump = "0123456789abcdef" * 125_000
    assert Redactor([EMAIL]).text(f"{dump} a@b.c+d@e.f {dump}@") == f"{dump} [redacted 1][redacted 2] {dump}@"


def test_a_pattern_that_never_ends_is_named_and_nothing_is_sent(cli, sweep, server, monkeypatch):
    monkeypatch.setattr("kappaloop.core.matching.LEAST_SECONDS", 0.5)
    write_records([record(task="Please refund the order that I placed on the first of the month to my card.")])
    write("kappaloop.yaml", r"settings: {redact: ['\d{16}', '(\w+\s?)+@']}")
    assert r"pattern '(\w+\s?)+@' did not finish" in sweep("--judge plan_quality", expect=2).err
    assert server.requests == []
    assert Redactor([r"\d"]).text("a1") == "a[redacted 1]"
