"""What the dashboard comes to, in words."""

from collections.abc import Iterator, Sequence

from kappaloop.core.measurement import JUDGES_LAYER
from kappaloop.core.period import time_text
from kappaloop.display.text import first_few, in_words, shown
from kappaloop.workflows.dashboard.falls import Fall
from kappaloop.workflows.dashboard.read import Dashboard

_MOST_NAMED = 3


def conclusion_of(dashboard: Dashboard) -> str:
    """One sentence: what needs attention, or else that nothing was found."""
    if troubles := list(_troubles(dashboard)):
        return f"Needs attention: {'; '.join(troubles)}."
    if not dashboard.runs:
        return "There is no run to show."
    if dashboard.now is None:
        return "No run has a time, so this page cannot say whether the agent is getting worse."
    found = "No metric here has clearly got worse and stayed so"
    if not dashboard.searched:
        found = "The runs here are too few or too close in time to say whether the agent is getting worse"
    return f"{found}{'' if dashboard.incidents is None else ', and no incident is open'}."


def fall_text(fall: Fall) -> str:
    """Say how far a metric moved, and in how many runs."""
    unit = fall.before.definition.unit
    whose = ", in the judge's own view" if fall.before.definition.layer == JUDGES_LAYER else ""
    return (
        f"{_moved(fall)} from {shown(fall.before.estimate, unit)} in {fall.before.runs:,} runs "
        f"to {shown(fall.after.estimate, unit)} in {fall.after.runs:,}{whose}, {_when(fall)}."
    )


def _troubles(dashboard: Dashboard) -> Iterator[str]:
    if incidents := dashboard.incidents:
        count = "an incident is" if len(incidents) == 1 else f"{len(incidents)} incidents are"
        yield f"{count} open ({_some([each.rule for each in incidents])})"
    if falls := dashboard.falls:
        more = f", and {len(falls) - 1} more got worse" if len(falls) > 1 else ""
        yield f"{_moved(falls[0])} {_when(falls[0])}{more}"
    if blind := [f'"{rule.name}"' for rule in dashboard.blind_rules]:
        yield f"the rule {blind[0]} is blind" if len(blind) == 1 else f"the rules {_some(blind)} are blind"
    if changed := [each.saved.name for each in dashboard.judges if each.saved.has_changed]:
        yield f"the model behind {_some(changed)} has changed"
    for level in ("critical", "warning"):
        if titles := [view.title for view in dashboard.tiles if view.level == level]:
            yield f"the {level} level is passed on {_some(titles)}"
    if spent := [budget.objective.name for budget, _ in dashboard.objectives if (budget.remaining or 0) < 0]:
        yield f"the error budget is overspent on {_some(spent)}"
    broken = [view.title for view in dashboard.tiles if any(part.headline.is_broken for part in view.parts)]
    if broken:
        yield f"many runs have an error in place of {_some(broken)}"


def _moved(fall: Fall) -> str:
    among = "".join(f" for {key} = {value}" for key, value in fall.where.items())
    return f"{fall.metric}{among} {'fell' if fall.before.definition.better == 'higher' else 'rose'}"


def _when(fall: Fall) -> str:
    return f"on {time_text(fall.at)}" + (f", when {in_words(fall.versions)} began" if fall.versions else "")


def _some(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), _MOST_NAMED)
