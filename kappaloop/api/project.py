"""The main job from Python: sweep, label, calibrate, and check a release."""

from collections.abc import Mapping
from datetime import date

from kappaloop.api.calibrating import Calibrating
from kappaloop.api.gating import Gating
from kappaloop.api.labelling import Labelling
from kappaloop.api.sweeping import Sweeping
from kappaloop.api.warn import warn
from kappaloop.core.arguments import (
    OneOrMore,
    python_call,
    several,
)
from kappaloop.core.errors import InputError
from kappaloop.workflows.forget.run import Forgotten, forget, plan_forgetting
from kappaloop.workflows.forget.selection import Selector


class Project(Sweeping, Labelling, Calibrating, Gating):
    """A folder with judges, verdicts, labels and calibration files. An empty or new folder will do.

    Each method does what the command of its name does, with keywords for flags, and on the same files. So one
    person can work in a notebook and another in the terminal. What is not given comes from kappaloop.yaml.
    Wherever a method takes `traces`, it takes all that `load_traces` does: a path, a list or a DataFrame.

    [Commands](commands.md) describes each keyword under its flag: `max_cost=5` is `--max-cost 5`. These differ:

    | Flag | Keyword |
    |---|---|
    | --judge, --model, --calibration, --slice, --note | `judges`, `models`, `calibrations`, `slices`, `notes` |
    | --reference-file, --price, --judge-price | `references`, `prices`, `judge_prices` |
    | --min, --max, --max-drop | `at_least={"tool_f1": 0.8}`, `at_most={...}`, `max_drop=0.05` or a dict |
    | --baseline-file, --no-judges | `baseline_traces`, `use_judges=False` |
    | --false-pass-cost, --false-fail-cost, --max-false-pass | `rule=ThresholdRule(max_false_pass=0.1)` |
    | --panel, and the flags that imply it | `panel=True`, or `panel=PanelOptions(human_budget=0.2)` |

    A method that is handed a judge's definition refuses to answer with the results of another version of that judge.

    Example:
        project = Project(".")
        project.sweep("runs.jsonl", judges="plan_quality", models="openai/gpt-5.2", swap=True)
        project.import_labels("labels.csv")
        project.calibrate().judges
        project.judge("plan_quality")
    """

    @python_call
    def forget(
        self, *, ids: OneOrMore[str] = (), where: Mapping[str, str] | None = None, before: str | date | None = None
    ) -> Forgotten:
        """Delete the runs that meet every condition given, with their verdicts, metrics, labels and tasks.

        It does not ask first. `before` is a time, or an age such as "90d". It warns if some of their text may remain.

        The result has the `ids` of the runs, the counts in `removed`, and `notes` on what is out of reach.
        """
        workspace = self._workspace()
        selector = Selector.given(ids=several(ids), where=where, before=before)
        plan = plan_forgetting(workspace, selector)
        forgotten = forget(workspace, plan)
        for problem in forgotten.unfinished:
            warn(problem)
        if plan.is_empty and (slip := plan.selected.slip(selector)):
            raise InputError(slip)
        return forgotten

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"
