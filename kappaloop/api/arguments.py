"""Arguments that several functions take, turned into what the workflows need."""

from collections.abc import Mapping, Sequence
from typing import Any

from kappaloop.core.arguments import OneOrMore, several
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.price import Price
from kappaloop.files.documents import validate
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.workflows.calibrate.options import PanelOptions
from kappaloop.workflows.workspace import Config

# For each model, dollars per million tokens: {"input": 2.5, "output": 10}.
Prices = Mapping[str, Any]
JudgeOrName = str | JudgeDefinition


def prices_of(
    given: Prices | None, *, models: Sequence[str] | None = None, where: str = "Arguments"
) -> dict[str, Price]:
    """Read prices as the config's are read. With `models`, a price for any other model is refused as a typo."""
    prices = validate(Config, {"prices": given or {}}, where=where).prices
    if models is not None and (unknown := [model for model in prices if model not in models]):
        choices = suggest(unknown[0], dict.fromkeys(models))
        raise InputError(f"`prices` names {unknown[0]!r}, which is not in use here. {choices}")
    return prices


def panel_options(panel: bool | PanelOptions) -> PanelOptions | None:
    if isinstance(panel, PanelOptions):
        return panel
    return PanelOptions() if panel else None


def names_of(judges: OneOrMore[JudgeOrName]) -> list[str]:
    return [judge if isinstance(judge, str) else judge.name or "" for judge in several(judges)]


def definitions_among(judges: OneOrMore[JudgeOrName]) -> list[JudgeDefinition]:
    by_name: dict[str | None, JudgeDefinition] = {}
    for judge in several(judges):
        if not isinstance(judge, str) and by_name.setdefault(judge.name, judge) != judge:
            raise InputError(f"Two different judges are named {judge.name!r}. Rename one.")
    return list(by_name.values())
