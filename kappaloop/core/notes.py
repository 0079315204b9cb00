"""Wording that the notes and tables of every job share."""

from collections.abc import Mapping

NO_VALUE = "(none)"


def counted(counts: Mapping[str, int]) -> tuple[str, ...]:
    """A note for each count that is not zero."""
    return tuple(f"{what}: {count}." for what, count in counts.items() if count)


def few_plans_note(with_plan: int, traces: int) -> str | None:
    if 2 * with_plan >= traces:
        return None
    return (
        f"No plan was found in {traces - with_plan:,} of {traces:,} runs. If the agent states its plans in ordinary "
        "words, sweep with --find-plans, which has a model quote them."
    )
