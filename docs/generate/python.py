"""The page on Python, from the exported names."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import kappaloop
from docs.generate.markdown import UNDESCRIBED, link, prose, table
from docs.generate.source import attribute_of, details, syntax_of, type_text
from kappaloop.api import results
from kappaloop.core import span, trace, verdict
from kappaloop.core.doubt import Doubt

PARTS = [
    *(trace.Step, trace.ToolCall, trace.Tool, trace.Plan, span.Span, span.Tokens, Doubt),
    *(verdict.CallVerdict, verdict.StepVerdict, verdict.Usage),
]
# Members that other modules need, and users do not.
INTERNAL = {
    *(
        "Audit.of_store",
        "Audit.report",
        "Audit.metrics",
        "Metrics.report",
        "Audit.worst",
        "Audit.is_revealed",
        "Audit.on_shown",
        "Audit.address_of",
        "PanelOptions.goal",
    ),
    *("Trace.record_hash", "Step.answer_start", "Step.text_before_calls", "Tokens.total", "Usage.shares"),
    *("Verdict.key", "Verdict.marks", "Verdict.extras_hash", "KappaloopError.for_terminal", "CalibratedJudge.__init__"),
}


def python_page() -> Iterator[str]:
    exported = [getattr(kappaloop, name) for name in kappaloop.__all__]
    errors = [each for each in exported if isinstance(each, type) and issubclass(each, Exception)]
    classes = [each for each in exported if isinstance(each, type) and each not in errors]
    returned = [each for each in vars(results).values() if results.Displayable in getattr(each, "__mro__", ())[1:]]
    sections = {
        "Classes": sorted(classes, key=lambda each: (each is not kappaloop.Project, dataclasses.is_dataclass(each))),
        "Functions": [each for each in exported if not isinstance(each, type)],
        "Errors": errors,
        "What a Project returns": returned,
        "Parts of a trace or a verdict": PARTS,
    }
    yield "# Python"
    # GitHub tells the heading `audit` from the earlier `Audit` by a number.
    links = {each.__name__: link(each.__name__) for objects in sections.values() for each in objects}
    links |= {name: f"[{name}](#{name}-1)" for name in links if name.islower() and name.title() in links}
    rows = [(heading, ", ".join(links[each.__name__] for each in objects)) for heading, objects in sections.items()]
    yield table(["Section", "Names"], rows)
    yield details("api")
    for heading, objects in sections.items():
        yield f"## {heading}"
        for each in objects:
            yield f"### {each.__name__}"
            yield from class_section(each) if isinstance(each, type) else function_section(each, each.__name__)


def class_section(owner: type) -> Iterator[str]:
    name = owner.__name__
    yield docstring(owner)
    if (
        inspect.isfunction(owner.__init__)
        and not dataclasses.is_dataclass(owner)
        and f"{name}.__init__" not in INTERNAL
    ):
        yield f"#### `{name}.__init__`"
        yield from function_section(owner.__init__, name)
    # A result also inherits a workflow's own fields, of which its docstring names those that are for users.
    bases = [each for each in owner.__mro__[1:] if each.__module__.startswith("kappaloop.api.")]
    members = {
        member: vars(each).get(member)
        for each in [*bases, owner]
        for member in [*inspect.get_annotations(each), *vars(each)]
        if (not member.startswith("_") or member in ("__call__", "__getitem__")) and f"{name}.{member}" not in INTERNAL
    }
    rows, methods = [], []
    for member, value in members.items():
        if isinstance(value, property | cached_property):
            getter = getattr(value, "fget", None) or value.func
            hint, meaning = type_text(syntax_of(getter).returns), inspect.getdoc(getter)
        elif inspect.isroutine(value):
            methods.append(member)
            continue
        else:
            hint, meaning = attribute_of(owner, member)
        rows.append([f"`{member}`", f"`{hint}`", prose(meaning or UNDESCRIBED)])
    yield table(["Attribute", "Type", "Meaning"], rows)
    for member in methods:
        yield f"#### `{name}.{member}`"
        yield from function_section(getattr(owner, member), member)


def function_section(function: Any, name: str) -> Iterator[str]:
    """A signature with its types as the source words them, which no version of Python changes, and the docstring."""
    syntax = syntax_of(function)
    hints = {each.arg: type_text(each.annotation) for each in ast.walk(syntax.args) if isinstance(each, ast.arg)}
    parts = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if each.name != "self":
            default = "" if each.default is each.empty else f" = {each.default!r}"
            parts.append(f"{'*' * (each.kind is each.VAR_POSITIONAL)}{each.name}: {hints[each.name]}{default}")
    start = f"{'async ' * isinstance(syntax, ast.AsyncFunctionDef)}{name}("
    end = ")" if syntax.name == "__init__" else f") -> {type_text(syntax.returns)}"
    if len(signature := start + ", ".join(parts) + end) > 100:
        signature = "\n".join([start, *(f"    {part}," for part in parts), end])
    yield "```python\n" + signature.replace("'", '"') + "\n```"
    yield docstring(function)


def docstring(described: Any) -> str:
    """A docstring as Markdown, with its sections `Args`, `Raises` and `Example` as lists and code."""
    text = inspect.cleandoc(described.__doc__ or UNDESCRIBED)
    opening, *sections = re.split(r"^(Args|Raises|Example):\n", text, flags=re.M)
    blocks = [prose(opening)]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        body = re.sub(r"^    ", "", body.rstrip(), flags=re.M)
        if title == "Example":
            blocks.append(f"```python\n{body}\n```")
        else:
            verb = "Raises " * (title == "Raises")
            blocks.append(prose(re.sub(r"^(\w+):", rf"- {verb}`\1`:", re.sub(r"\n +", " ", body), flags=re.M)))
    return "\n\n".join(blocks)
