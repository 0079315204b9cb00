"""Judge definitions: the built-in ones, and those in a project's judges/ and prompts/ folders."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.judge import LOCAL_PREFIX, MODEL_DEFAULTS, PROMPT_FORMAT, Judge, Settings
from kappaloop.core.lessons import Lessons
from kappaloop.core.rubric import Rubric
from kappaloop.files.cells import identifier
from kappaloop.files.documents import read_yaml, validate
from kappaloop.files.text import read_text
from kappaloop.judges.defining import JudgeDefinition, default_template, is_judge_name
from kappaloop.judges.unit_replies import replies_of
from kappaloop.prompts.rendering import BUILTIN_TEMPLATES, check_template

BUILTIN_JUDGES = ("plan_quality", "plan_adherence", "reasoning_coherence", "argument_correctness")
ON_REQUEST = (
    "tool_selection",
    "step_efficiency",
    "hallucination",
    "policy_adherence",
    "safety",
    "topic_adherence",
    "step_correctness",
    "answer_correctness",
)
_BUILTIN_DEFINITIONS = Path(__file__).with_name("builtin")
# A local model's window is small, and its time grows with the square of the prompt.
_LOCAL_DEFAULTS = {"max_trace_chars": 12_000}


def judge_order(name: str) -> tuple[int, str]:
    """A sort key: the built-in judges in their own order, then the rest by name."""
    return BUILTIN_JUDGES.index(name) if name in BUILTIN_JUDGES else len(BUILTIN_JUDGES), name


class Catalogue:
    """The judges that a project can use. A project's file overrides the built-in one of its name.

    The definitions in `from_code` override both.
    """

    def __init__(self, root: Path, from_code: Sequence[JudgeDefinition] = ()) -> None:
        self._from_code = {definition.name: definition for definition in from_code if definition.name}
        self._prompts = root / "prompts"
        files = sorted(path for path in root.glob("judges/*") if path.suffix.lower() in {".yaml", ".yml"})
        self._files = {identifier(path.stem): path for path in files if not path.name.startswith(".")}

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.defaults, *self._from_code, *ON_REQUEST]))

    @property
    def defaults(self) -> list[str]:
        """The judges that run when none is named."""
        return list(dict.fromkeys([*BUILTIN_JUDGES, *self._files]))

    def resolve(self, name: str) -> str:
        """The judge's own spelling of `name`."""
        if identifier(name) not in self.names:
            raise InputError(f"Unknown judge {name!r}. {suggest(name, self.names)} Or define it in judges/.")
        return identifier(name)

    def rubric(self, name: str) -> Rubric:
        return self._definition(self.resolve(name)).rubric

    def definition_of(self, name: str) -> JudgeDefinition | None:
        """The judge's definition today, or None if this project has none that it can read."""
        with suppress(InputError):
            return self._definition(self.resolve(name))
        return None

    def file_of(self, name: str) -> Path | None:
        """The project's own file for a judge, if it has one."""
        return self._files.get(name)

    def lessons_path(self, name: str) -> Path:
        return self._prompts / f"{name}.lessons.yaml"

    def redactions(self) -> list[str]:
        """Every pattern that a judge's file names."""
        return [pattern for name in self._files for pattern in self._definition(name).settings.redact]

    def judge(self, name: str, model: str, *, defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Judge:
        """Build a judge. Its own settings beat the project's `defaults`, and `overrides` beat both."""
        name = self.resolve(name)
        definition = self._definition(name)
        template, template_source = self._template(name, definition)
        taught = self.lessons_path(name)
        settings = {
            **(_LOCAL_DEFAULTS if model.startswith(LOCAL_PREFIX) else {}),
            **defaults,
            **definition.settings.model_dump(exclude_unset=True),
            **overrides,
            # A judge's own patterns add to the project's. Replacing them would expose text.
            "redact": (*defaults.get("redact", ()), *definition.settings.redact, *overrides.get("redact", ())),
        }
        judge = Judge(
            name=name,
            rubric=definition.rubric,
            template=template,
            model=model,
            settings=validate(Settings, settings, where="Options"),
            prompt_format=PROMPT_FORMAT,
            model_defaults=tuple(name for name in MODEL_DEFAULTS if name not in settings),
            lessons=validate(Lessons, read_yaml(taught), where=taught) if taught.exists() else None,
        )
        check_template(judge, where=template_source)
        if judge.settings.score_only and not replies_of(judge.rubric).can_be_score_only:
            raise InputError(
                f"Score-only mode reads one token, which cannot name the wrong steps. Sweep {name} without it."
            )
        if judge.settings.score_only and not set(judge.rubric.scale) <= set(range(10)):
            raise InputError(f"Score-only mode reads one digit, so the levels of {name} must lie from 0 to 9.")
        return judge

    def _definition(self, name: str) -> JudgeDefinition:
        if name in self._from_code:
            return self._from_code[name]
        path = self._files.get(name)
        own = read_yaml(path) if path else {}
        # Projects had judges of these names before they were built in. A whole rubric inherits nothing.
        inherits = name in BUILTIN_JUDGES or (name in ON_REQUEST and not own.keys() >= {"question", "levels"})
        builtin = read_yaml(_BUILTIN_DEFINITIONS / f"{name}.yaml") if inherits else {}
        if not is_judge_name(name):
            raise InputError(f"{path}: a judge is named by its file. Use only letters, digits and _ there.")
        definition = validate(JudgeDefinition, {**builtin, **own}, where=path)
        if definition.name and identifier(definition.name) != name:
            raise InputError(f"{path}: a judge is named by its file. Rename the file, or remove `name`.")
        return definition

    def _template(self, name: str, definition: JudgeDefinition) -> tuple[str, object]:
        """The text of a judge's template, and where it is from."""
        if text := definition.inline_template:
            return text.strip(), f"The template of {name}"
        filename = (definition.template or f"{name}.j2").removeprefix("prompts/")
        for folder in (self._prompts, BUILTIN_TEMPLATES):
            if (folder / filename).is_file():
                return read_text(folder / filename).strip(), folder / filename
        if definition.template:
            raise InputError(f"The judge {name} has no template. Create {self._prompts / filename}.")
        for path in sorted(self._prompts.glob("*")):
            stem, _, suffixes = path.name.partition(".")
            if identifier(stem) == name and not suffixes.startswith("lessons."):
                raise InputError(f"{path} looks like the template of {name}. Rename it to {filename}, or remove it.")
        return default_template(definition.unit), f"The default template of {name}"
