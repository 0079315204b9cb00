"""A project: a folder with an optional kappaloop.yaml, judges, prompts and a store."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from kappaloop.core.errors import InputError
from kappaloop.core.evidence import DEFAULT_KAPPA_BAR
from kappaloop.core.judge import Judge, Settings
from kappaloop.core.price import Price
from kappaloop.core.rubric import Frozen, Text
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.files.documents import read_yaml, validate
from kappaloop.files.text import read_text
from kappaloop.judges.connections import Connection
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.judges.definitions import Catalogue
from kappaloop.judges.limits import DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT
from kappaloop.judges.plan_search import with_plan_finder
from kappaloop.metrics.settings import DEFAULT_SCORECARD, MetricSettings, ScorecardPart
from kappaloop.store.location import DEFAULT_STORE, Location, Postgres, locate
from kappaloop.traces.fields import FieldMap
from kappaloop.traces.loader import Loader
from kappaloop.traces.pulling import Pulls
from kappaloop.traces.references import ReferenceSource

CONFIG_NAME = "kappaloop.yaml"
_SET_BY_FLAGS = {"score_only", "reference", "procedure", "max_trace_chars"}


class TraceConfig(Frozen):
    """How trace files are read."""

    fields: FieldMap = FieldMap()
    """The paths at which your records keep each fact."""
    reference_file: Text | None = None
    """A file with the reference calls or the expected answer of each task."""
    join_sessions: bool = False
    """Read the turns of each session as one run."""


class Config(Frozen):
    """`kappaloop.yaml`, in the project's folder. It is optional, and a flag beats the key of the same name."""

    version: Literal[1] = 1
    """The version of this file's format."""
    models: tuple[Text, ...] = ()
    """The models that judge: LiteLLM's names, or local/<id>."""
    judges: tuple[Text, ...] = ()
    """The judges to run. Default: the four default ones, and all in judges/."""
    plan_finder: Text | None = None
    """The model that quotes the plans that no rule finds. Naming one turns on --find-plans."""
    api_base: Text | None = None
    """The address of your own server or gateway."""
    connections: dict[Text, Connection] = Field(default_factory=dict)
    """An address and a key for each model, under the model's name."""
    concurrency: int = Field(default=DEFAULT_CONCURRENCY, ge=1)
    """How many model calls to make at once."""
    rpm: float | None = Field(default=None, gt=0)
    """The most requests per minute, for each model."""
    tpm: float | None = Field(default=None, gt=0)
    """The most tokens per minute, for each model."""
    timeout: float = Field(default=DEFAULT_TIMEOUT, gt=0)
    """Seconds to wait for a reply."""
    prices: dict[Text, Price] = Field(default_factory=dict)
    """Prices, under each model's name. Default: LiteLLM's list."""
    kappa_bar: float = Field(default=DEFAULT_KAPPA_BAR, gt=0, le=1)
    """The agreement with people (kappa) that a judge needs to be trusted."""
    false_pass_cost: float | None = Field(default=None, gt=0)
    """What it costs to pass a bad run. With both costs, the threshold is the one whose errors cost least."""
    false_fail_cost: float | None = Field(default=None, gt=0)
    """What it costs to fail a good run, in the same unit."""
    max_false_pass: float | None = Field(default=None, ge=0.001, lt=1)
    """In place of the costs: choose a threshold that passes at most this share of bad runs, with 95% confidence."""
    slices: tuple[Text, ...] = ()
    """The metadata keys to split kappa by."""
    store: Text = str(DEFAULT_STORE)
    """Where [the store](#the-store) is: a file, or a PostgreSQL URL with no password."""
    settings: Settings = Settings()
    """How every judge is asked, unless its own file says otherwise."""
    traces: TraceConfig = TraceConfig()
    """How trace files are read."""
    metrics: MetricSettings = MetricSettings()
    """How process metrics are measured."""
    scorecard: dict[Text, ScorecardPart] = Field(default_factory=lambda: DEFAULT_SCORECARD)
    """The parts of `score`, under each metric's name. Default: `task_completion` 0.4, and `tool_efficiency`,
    `response_time` and `safety_rate` 0.2 each.
    """

    @model_validator(mode="after")
    def _check_threshold_rule(self) -> Self:
        if (self.false_pass_cost is None) != (self.false_fail_cost is None):
            raise ValueError("false_pass_cost and false_fail_cost go together. Give both")
        if self.false_pass_cost and self.max_false_pass:
            raise ValueError("the costs and max_false_pass are two ways to choose the threshold. Keep one")
        return self


@dataclass(frozen=True)
class Workspace:
    """A project folder as every command needs it: its config, its judges, and where its store is."""

    root: Path
    config: Config
    catalogue: Catalogue
    store_path: Location

    @classmethod
    def at(
        cls,
        root: Path,
        *,
        store: str | os.PathLike[str] | None = None,
        judges: Sequence[JudgeDefinition] = (),
        fields: FieldMap | None = None,
    ) -> Self:
        """Load the project in `root`. An empty folder is one too.

        `store` and `fields` override the config. `judges` adds some that were defined in code.
        """
        path = root / CONFIG_NAME
        given = {key: value for key, value in read_yaml(path).items() if value is not None} if path.exists() else {}
        config = validate(Config, given, where=path)
        if fields is not None:
            config = config.model_copy(update={"traces": config.traces.model_copy(update={"fields": fields})})
        location = locate(os.fspath(store or config.store), root)
        if not store and isinstance(location, Postgres) and location.has_password:
            raise InputError(f"{path}: `store` holds a password, and this file is shared. Put it in PGPASSWORD.")
        return cls(root, config, Catalogue(root, judges), location)

    @property
    def store_file(self) -> Path | None:
        return self.store_path if isinstance(self.store_path, Path) else None

    @property
    def studio_folder(self) -> Path:
        """Where `kappaloop studio` keeps its server. The store's folder is the one that git ignores."""
        return self.root / DEFAULT_STORE.parent / "studio"

    @property
    def reference_file(self) -> Path | None:
        name = self.config.traces.reference_file
        return self.root / name if name else None

    def loader(
        self,
        *,
        format: str | None = None,
        skip_bad: bool = False,
        references: ReferenceSource | None = None,
        reused_ids: bool = False,
        join_sessions: bool | None = None,
    ) -> Loader:
        """A reader of traces with the config's field map and references. Labels need ids that are not reused."""
        config = self.config.traces
        references = references or self.reference_file
        return Loader(
            format=format,
            fields=config.fields,
            references=references,
            skip_bad=skip_bad,
            reused_ids=reused_ids,
            join_sessions=config.join_sessions if join_sessions is None else join_sessions,
            pulls=Pulls(self._forgotten_among),
        )

    def _forgotten_among(self, ids: Iterable[str]) -> Collection[str]:
        from kappaloop.store.forgotten import forgotten_among
        from kappaloop.store.store import open_store_if_any

        with open_store_if_any(self.store_path) as store:
            return forgotten_among(store, ids) if store else ()

    def threshold_rule(
        self,
        *,
        false_pass_cost: float | None = None,
        false_fail_cost: float | None = None,
        max_false_pass: float | None = None,
    ) -> ThresholdRule:
        """The rule that the flags name, or else the config's. The config may supply the other of two costs."""
        config = self.config
        has_costs = (false_pass_cost, false_fail_cost) != (None, None)
        if max_false_pass is None:
            false_pass_cost = config.false_pass_cost if false_pass_cost is None else false_pass_cost
            false_fail_cost = config.false_fail_cost if false_fail_cost is None else false_fail_cost
            max_false_pass = None if has_costs else config.max_false_pass
        return ThresholdRule(
            false_pass_cost=false_pass_cost, false_fail_cost=false_fail_cost, max_false_pass=max_false_pass
        )

    def redactions(self, swept: Sequence[Judge]) -> list[str]:
        """Every pattern in force anywhere. People answer for all judges at once, so all of them apply."""
        of_judges = [pattern for judge in swept for pattern in judge.settings.redact]
        return sorted({*self.config.settings.redact, *self.catalogue.redactions(), *of_judges})

    def judges(
        self, names: Sequence[str] = (), models: Sequence[str] = (), settings: Mapping[str, Any] | None = None
    ) -> list[Judge]:
        """Every named judge on every model. What is not given comes from the config.

        `settings` are those of `given_settings`. One model finds the plans for all, so that they judge the same text.
        """
        chosen = dict.fromkeys(map(self.catalogue.resolve, names or self.config.judges or self.catalogue.defaults))
        if not (models := models or self.config.models):
            raise InputError(f"No model is named. Pass --model provider/name, or list `models` in {CONFIG_NAME}.")
        defaults = self.config.settings.model_dump(exclude_unset=True)
        overrides = dict(settings or {})
        finder = self.config.plan_finder or (models[0] if "find_plans" in overrides else None)
        overrides.pop("find_plans", None)
        judges = [
            self.catalogue.judge(name, model, defaults=defaults, overrides=overrides)
            for model in dict.fromkeys(models)
            for name in chosen
        ]
        return [with_plan_finder(judge, finder) for judge in judges] if finder else judges

    def defines(self, judge: Judge) -> bool | None:
        """Whether the project's files, as they are now, describe this judge. None if they have none of its name.

        Settings that a flag can give are taken from the judge itself.
        """
        defaults = self.config.settings.model_dump(exclude_unset=True)
        overrides = judge.settings.model_dump(include=_SET_BY_FLAGS)
        try:
            today = self.catalogue.judge(judge.name, judge.model, defaults=defaults, overrides=overrides)
        except InputError:
            return None
        # The files say nothing of the release that swept it.
        as_of_today = {name: getattr(today, name) for name in ("prompt_format", "model_defaults")}
        is_same = today.fingerprint == judge.changed(fused=(), plan_finder=None, **as_of_today).fingerprint
        return is_same and False not in map(self.defines, judge.fused_judges)


def given_settings(
    *,
    score_only: bool = False,
    reference: bool = False,
    procedure: Path | None = None,
    max_trace_chars: int | None = None,
    find_plans: bool = False,
) -> dict[str, Any]:
    """The judge settings that the user chose for one command. They override the config's and each judge's own."""
    text = read_text(procedure).strip() if procedure else None
    if text == "":
        raise InputError(f"{procedure} is empty. Write the procedure in it, or leave out --procedure.")
    given = {"score_only": score_only, "reference": reference, "procedure": text, "max_trace_chars": max_trace_chars}
    return {name: value for name, value in (given | {"find_plans": find_plans}).items() if value}
