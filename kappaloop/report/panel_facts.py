"""A panel's members and stages, in words."""

from kappaloop.core.panel import Stage
from kappaloop.report.terminal import dollars, interval
from kappaloop.workflows.assessment import PanelFacts


def panel_facts(facts: PanelFacts, cost_per_1000: float | None) -> dict[str, str]:
    *first, last = facts.panel.stages
    found = {"Members": "\n".join([*_members(last), "(each with the log-odds from its lowest score to its highest)"])}
    if escalation := facts.escalation:
        lines = [f"set for {escalation.goal}"]
        lines += [f"{stage.names[0]} goes first, and decides {escalation.by_first_stage or 0:.0%}" for stage in first]
        lines.append(f"{1 - escalation.automated:.0%} is left to people")
        lines.append(
            f"with those as they lean, kappa is {interval(escalation.kappa_if_forced)}; all rates count them so"
        )
        found["Escalation"] = "\n".join(lines)
    return found | ({} if cost_per_1000 is None else {"Per 1,000 traces": dollars(cost_per_1000)})


def _members(stage: Stage) -> list[str]:
    return [f"{term.name}: {term.log_odds[-1] - term.log_odds[0]:+.2f}" for term in stage.terms]
