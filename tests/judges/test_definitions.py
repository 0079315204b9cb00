from pathlib import Path

import pytest

from kappaloop import InputError
from kappaloop.judges.definitions import Catalogue
from tests.support.records import read_lines, record, write, write_records

TONE = """question: Was the agent polite?
pass_level: 2
levels:
  - {score: 2, description: Polite.}
  - {score: 1, description: Rude.}
"""
TEMPLATE = "{{ trace }}\n{{ question }}\n{% for level in levels %}{{ level.description }}{% endfor %}"


def build(name="plan_quality", model="openai/judge", **overrides):
    return Catalogue(Path()).judge(name, model, defaults={}, overrides=overrides)


def test_one_yaml_and_one_template_add_a_judge(server, sweep):
    write("judges/tone.yaml", TONE)
    write("prompts/tone.j2", TEMPLATE)
    write_records([record()])
    sweep("--judge tone --out out.jsonl")
    assert [(line["judge"], line["score"]) for line in read_lines("out.jsonl")] == [("tone", 2)]
    assert "Was the agent polite?\nPolite.Rude." in server.requests[0].prompt


def test_a_project_overrides_a_built_in_template_or_single_keys():
    built_in = build()
    write("prompts/plan_quality.j2", TEMPLATE)
    write("judges/plan_quality.yaml", "pass_level: 5\nsettings: {max_tokens: 500}")
    own = build()
    assert (own.template, own.rubric.pass_level, own.settings.max_tokens) == (TEMPLATE, 5, 500)
    assert own.rubric.levels == built_in.rubric.levels


def test_all_that_decides_a_verdict_changes_the_fingerprint():
    variants = [build(), build(model="openai/other"), build(reference=True), build(procedure="Check first.")]
    variants += [build(score_only=True), build(temperature=0.7), build(temperature=None), build(max_trace_chars=900)]
    write("judges/plan_quality.yaml", "question: Is it good?")
    variants.append(build())
    write("prompts/plan_quality.j2", TEMPLATE)
    variants.append(build())
    assert len({judge.fingerprint for judge in variants}) == len(variants)


@pytest.mark.parametrize(
    ("definition", "template", "message"),
    [
        (TONE + "pass_levl: 2", TEMPLATE, r"tone.yaml: pass_levl: unknown key"),
        (TONE + "pass_level: 2", TEMPLATE, r"tone.yaml, line 6: .* given twice"),
        (TONE.replace("pass_level: 2", "pass_level: 1"), TEMPLATE, "so that a trace can fail"),
        (TONE.replace("score: 1", "score: 2"), TEMPLATE, "a score and a name of its own"),
        ("question: a: b", TEMPLATE, "tone.yaml, line 1: not valid YAML"),
        (TONE + "template: other.j2", None, "no template. Create prompts.other.j2"),
        (TONE, "{{ trace }}\n{{ questoin }}", "Did you mean 'question'"),
        (TONE, "{{ trace }}\n{% for %}", "tone.j2, line 2"),
        (TONE, "{{ question }}", "never shows the run"),
        (TONE, "{{ trace }}{% include 'other.j2' %}", "holds one template"),
    ],
)
def test_a_faulty_definition_is_refused_with_its_place(definition, template, message):
    write("judges/tone.yaml", definition)
    if template:
        write("prompts/tone.j2", template)
    with pytest.raises(InputError, match=message):
        build("tone")


@pytest.mark.parametrize("filename", ["tone.jinja", "Tone.txt", "tone.j2.txt"])
def test_a_misnamed_template_is_not_replaced_by_the_default_one(filename):
    write("judges/tone.yaml", TONE)
    write("prompts/tone.lessons.yaml.bak", "")
    assert "Answer only this question" in build("tone").template
    write(f"prompts/{filename}", TEMPLATE)
    with pytest.raises(InputError, match=f"{filename} looks like the template of tone"):
        build("tone")


@pytest.mark.parametrize(
    ("template", "options", "message"),
    [
        ("{{ trace.__class__.__mro__ }}", "", "unsafe"),
        ("{{ trace }}{{ levels[0].missing }}", "", "missing"),
        ("{{ trace }} Rate it from 1 to 5.", "--swap", "could not reverse"),
        (TEMPLATE, "--reference", "never shows the reference"),
    ],
)
def test_a_template_that_cannot_do_the_job_stops_before_any_call(server, sweep, template, options, message):
    write("prompts/plan_quality.j2", template)
    write_records([record()])
    assert message in sweep(options, expect=2).err
    assert not server.requests
