"""Write docs/reference/ from the help texts, docstrings and field descriptions in the code. `make docs` runs this."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from importlib import import_module
from itertools import groupby, pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import kappaloop
from kappaloop.api import results
from kappaloop.cli.app import app
from kappaloop.core import span, trace, verdict
from kappaloop.core.doubt import Doubt
from kappaloop.core.lessons import Lessons
from kappaloop.core.period import length_of, length_text
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.metrics.catalogue import METRICS
from kappaloop.metrics.policy import Policy
from kappaloop.monitoring.dashboard_config import Layout
from kappaloop.monitoring.rules import Monitoring
from kappaloop.workflows.kinds.listed import KindList
from kappaloop.workflows.measure.meanings import MEANINGS, meaning_of
from kappaloop.workflows.workspace import Config

FOLDER = Path(__file__).with_name("reference")
UNDESCRIBED = "*No description.*"

YAML_FILES = {
    "The config file": Config,
    "A judge": JudgeDefinition,
    "A judge's lessons": Lessons,
    "The metrics policy": Policy,
    "Monitoring": Monitoring,
    "The dashboard": Layout,
    "Kinds of failure": KindList,
}
# The modules whose docstrings say what belongs to no command or key.
NOTES = {
    "The store": ["store"],
    "Environment variables": ["judges.endpoint", "platforms", "workflows.label.studio", "store.location"],
}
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


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    found = {"commands": commands_page(), "config": config_page(), "metrics": metrics_page(), "python": python_page()}
    header = "<!-- `make docs` writes this page from the code. Edit the help text or the docstring. -->"
    return {f"{name}.md": "\n\n".join(filter(None, [header, *blocks])) + "\n" for name, blocks in found.items()}


# Commands


def commands_page() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    jobs = root.sections()
    yield "# Commands"
    yield table(["Job", "Commands"], [(job, ", ".join(map(link, names))) for job, names in jobs.items()])
    yield details("cli")
    yield from ("## Exit codes", details("cli.output"))
    for job, names in jobs.items():
        yield f"## {job}"
        for name in names:
            yield from command_section(name, root.commands[name])


def command_section(name: str, command: Any) -> Iterator[str]:
    yield f"{'####' if ' ' in name else '###'} {name}"
    # Typer leaves what follows a form feed out of --help.
    summary, _, more = (command.help or UNDESCRIBED).partition("\f")
    if children := getattr(command, "commands", {}):
        yield from (prose(summary), prose(more))
        for inner, child in children.items():
            yield from command_section(f"{name} {inner}", child)
        return
    usage = [flag_form(each) for each in command.params if each.required or each.param_type_name == "argument"]
    yield f"```text\nkappaloop {name} {' '.join([*usage, '[OPTIONS]'])}\n```"
    yield prose(summary)
    yield table(["Option", "Meaning", "Default"], (flag_row(each, command) for each in command.params))
    yield prose(more)


def flag_form(flag: Any) -> str:
    """An option or argument as it is typed."""
    if flag.param_type_name == "argument":
        form = (flag.metavar or flag.name).upper() + ("..." if flag.nargs == -1 else "")
        return form if flag.required else f"[{form}]"
    return " / ".join([*flag.opts, *flag.secondary_opts]) if flag.is_flag else f"{flag.opts[0]} {flag.metavar}"


def flag_row(flag: Any, command: Any) -> list[str]:
    meaning, default = split_default(flag.help)
    declared = get_args(inspect.signature(command.callback).parameters[flag.name].annotation)[1]
    if declared.max is not None or declared.min not in (None, 0, 1):
        meaning += f" {bounds(ge=declared.min, le=declared.max).capitalize()}."
    if flag.default is True:
        default = f"`{flag.opts[0]}`"
    elif flag.default not in (None, "") and flag.default is not False:
        default = default or f"`{flag.default}`"
    return [f"`{flag_form(flag)}`", prose(meaning), "required" if flag.required else prose(default)]


# YAML files


def config_page() -> Iterator[str]:
    yield "# Config"
    yield " · ".join(map(link, [*YAML_FILES, *NOTES]))
    yield details("files.documents")
    headings: dict[type, str] = {}
    for heading, model in YAML_FILES.items():
        yield f"## {heading}"
        yield from model_section(model, "", headings)
    for heading, modules in NOTES.items():
        yield from (f"## {heading}", *map(details, modules))


def model_section(model: type[BaseModel], path: str, headings: dict[type, str]) -> Iterator[str]:
    """A model's keys, and then those of each model inside it that has no section yet."""
    rows, inner = [], {}
    for name, field in model.model_fields.items():
        key = field.alias or name
        for place, found in models_in(field.annotation, path + key):
            if found not in headings:
                headings[found] = inner[found] = place
        hint = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
        meaning, default = split_default(field.description or attribute_of(model, name)[1])
        takes = type_words(hint, headings)
        rows.append([f"`{key}`", takes, prose(meaning), prose(default) or default_of(field, takes)])
    yield prose(inspect.cleandoc(model.__doc__ or UNDESCRIBED))
    yield table(["Key", "Takes", "Meaning", "Default"], rows)
    for found, place in inner.items():
        yield f"### `{place}`"
        yield from model_section(found, f"{place}.", headings)


def models_in(hint: Any, place: str) -> Iterator[tuple[str, type[BaseModel]]]:
    if is_model(hint):
        yield place, hint
    for each in get_args(hint):
        yield from models_in(each, f"{place}.NAME" if get_origin(hint) is dict else place)


def is_model(hint: Any) -> bool:
    return get_origin(hint) is None and isinstance(hint, type) and issubclass(hint, BaseModel)


def type_words(hint: Any, headings: dict[type, str]) -> str:
    """What a key takes, in the words of someone who writes YAML."""
    kind, parts = get_origin(hint), get_args(hint)
    if kind is Annotated:
        if any(getattr(each, "func", None) is length_of for each in parts):
            return "duration"
        limits = {
            name: getattr(each, name) for each in parts for name in ("ge", "gt", "le", "lt") if hasattr(each, name)
        }
        return ", ".join(filter(None, [type_words(parts[0], headings), bounds(**limits)]))
    if kind in (Union, UnionType):
        kinds = [type_words(each, headings) for each in parts if each is not NoneType]
        return kinds[0] if len(kinds) == 1 else "values"
    if kind is Literal:
        return ", ".join(f"`{each}`" for each in parts)
    if kind is tuple:
        return f"list{', each with' if is_model(parts[0]) else ' of'} {type_words(parts[0], headings)}"
    if kind is dict:
        return f"names, each with {type_words(parts[1], headings)}"
    if is_model(hint):
        return f"[these keys](#{anchor(headings[hint])})"
    return {bool: "true or false", int: "whole number", float: "number", str: "text"}[hint]


def default_of(field: FieldInfo, takes: str) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, "", (), {}) or isinstance(value, BaseModel | dict):
        return ""
    if takes == "duration":
        value = length_text(value)
    elif isinstance(value, tuple):
        value = f"[{', '.join(value)}]"
    elif not isinstance(value, str):
        value = f"{value:g}" if isinstance(value, float) else str(value).lower()
    return f"`{value}`" if len(value) < 80 else "built in"


# Metrics


def metrics_page() -> Iterator[str]:
    yield from ("# Metrics", details("metrics.catalogue"))
    shown = {"kappaloop.metrics.catalogue"}
    for layer, group in groupby(METRICS, key=lambda metric: metric.definition.layer):
        metrics = list(group)
        yield f"## {layer}"
        rows = ([f"`{each.name}`", meaning_of(each.name), each.definition.better] for each in metrics)
        yield table(["Metric", "Meaning", "Better"], rows)
        exact = {each.name: " ".join(each.compute.__doc__.split()) for each in metrics if each.compute.__doc__}
        yield prose("\n".join(f"- `{name}`: {text}" for name, text in exact.items()))
        for module in dict.fromkeys(metric.compute.__module__ for metric in metrics):
            if module not in shown:
                shown.add(module)
                yield details(module.removeprefix("kappaloop."))
    others = [name for name in MEANINGS if name not in {metric.name for metric in METRICS}]
    others += ["judge.NAME", "judge.NAME.score", "judge.NAME.unsure"]
    yield "## Judges and the scorecard"
    yield table(["Metric", "Meaning"], ([f"`{name}`", meaning_of(name)] for name in others))
    yield details("metrics.scorecard")


# Python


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


def type_text(hint: ast.expr | None) -> str:
    text = ast.unparse(hint) if hint else ""
    return re.sub(r"Annotated\[(\w+), Field\(.*?\)\]|results\.", r"\1", text).replace("'", '"')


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


# Reading the source


def syntax_of(described: Any) -> Any:
    """The syntax tree of a class or function."""
    found: Any = module_syntax(described.__module__)
    for name in described.__qualname__.split("."):
        found = next(each for each in found.body if getattr(each, "name", None) == name)
    return found


@cache
def module_syntax(module: str) -> ast.Module:
    return ast.parse(inspect.getsource(import_module(module)))


def attribute_of(owner: type, name: str) -> tuple[str, str]:
    """An attribute's type, and the docstring on the line under it."""
    declaring = next(each for each in owner.__mro__ if name in inspect.get_annotations(each))
    for line, below in pairwise([*syntax_of(declaring).body, None]):
        if isinstance(line, ast.AnnAssign) and ast.unparse(line.target) == name:
            text = ast.literal_eval(below.value) if isinstance(below, ast.Expr) else ""
            return type_text(line.annotation), inspect.cleandoc(text)
    raise LookupError(name)


def details(module: str) -> str:
    """What a module's docstring says after its first line."""
    return prose((inspect.getdoc(import_module(f"kappaloop.{module}")) or "").partition("\n\n")[2])


def split_default(description: str | None) -> tuple[str, str]:
    """A description, and apart from it what its last sentence, "Default: ...", says."""
    meaning, _, default = " ".join((description or "").split()).partition("Default: ")
    default = default.removesuffix(".")
    is_value = re.fullmatch(r"[\w/]*[\d.][\w./]*", default)
    return meaning.strip() or UNDESCRIBED, f"`{default}`" if is_value else default


# Markdown


def prose(text: str) -> str:
    """Text with its flags and variables as code, and with what Markdown would take for a tag or emphasis escaped."""
    if text == UNDESCRIBED:
        return text
    pieces = re.split(r"(```.*?```|`[^`]*`|\*\*\w[^*\n]*\*\*)", text.strip(), flags=re.S)
    for index in range(0, len(pieces), 2):
        escaped = re.sub(r"[<*$]", r"\\\g<0>", pieces[index])
        pieces[index] = re.sub(r"(?<![\w-])--[a-z][a-z-]*|(?<![\w{])[A-Z]+(?:_[A-Z]+)+\b", r"`\g<0>`", escaped)
    return "".join(pieces)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines]) if lines else ""


def bounds(**limits: float | None) -> str:
    words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
    given = {name: f"{limits[name]:g}" for name in words if limits.get(name) is not None}
    if given.keys() == {"ge", "le"}:
        return f"from {given['ge']} to {given['le']}"
    return " and ".join(f"{words[name]} {limit}" for name, limit in given.items())


def anchor(heading: str) -> str:
    """The name that GitHub gives a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def link(heading: str) -> str:
    return f"[{heading}](#{anchor(heading)})"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8", newline="\n")
