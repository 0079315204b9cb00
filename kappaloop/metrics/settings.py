"""The `metrics` and `scorecard` keys of the config."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from kappaloop.core.measurement import Direction
from kappaloop.core.rubric import Frozen, Text

Fact = Literal[
    "duration_seconds",
    "cost",
    "finish_reason",
    "allowed_calls",
    "outcomes",
    "expected_outcomes",
    "expected_agents",
    "handoffs",
    "claimed_success",
    "flagged_actions",
    "escalated",
    "fallback",
    "reviews",
]

# A key of the outermost object. Further in, a status is more likely that of a record that was looked up.
_KEY = r"""\A\s*\{(?:[^{}\[\]]*,)?\s*["']"""
_ERROR = (
    r"\A\W{0,3}(?!no\b)(?:\w{1,40} )?\w{0,40}(?:error|exception)(?: [\w '.-]{1,60})?:"
    r"|\A\W{0,3}(?:failed to|(?:http )?error [45]\d\d|tool_use_error)\b"
    r"|\ATraceback \(most recent call last\)"
    rf"""|{_KEY}error["']\s*:\s*(?:["'][^"']|\{{\s*["']|true)"""
    rf"""|{_KEY}(?:(?:success|ok)["']\s*:\s*false|status["']\s*:\s*["']error["'])"""
    r"""|\A\s*\{\s*["']status["']\s*:\s*["']fail(?:ed|ure)["']"""
)
_DONE = (
    "booked|cancell?ed|changed|closed|completed|created|deleted|exchanged|filed|issued|modified|paid|placed|processed|"
    "recorded|refunded|removed|rescheduled|saved|scheduled|sent|submitted|transferred|updated|upgraded|added"
)
_BREAK = r"[.!?,;:]\W|\n|\s-\s|[\u2013\u2014]|\b(?:but|so)\b"
_DOUBT = (
    r"\b(?:no|not|nothing|none|neither|never|once|if|when|after|before|until|unless|whether|as soon as)\b|n['\u2019]t\b"
)
# "It was booked on May 1" tells of the past.
_HISTORY = r" (?:on|last|in(?! full)|with|using|as|at|by|more|less|over|within)\b|[^.\n]{0,30} ago\b"
# A clause that says so, with no denial or condition before that and no question mark after.
_CLAIM = (
    rf"(?:\A|{_BREAK})(?:(?!{_BREAK}|{_DOUBT}).)*?\b"
    r"(?:(?:has|have)(?: now)? been|(?:I|we)(?: have|['\u2019]ve)?|is now|successfully"
    rf"|(?<!what )(?<!that )(?<!which )(?:was|were)(?! scheduled| completed| \w+(?:{_HISTORY})))"
    rf"(?: now| just| successfully)* (?:{_DONE})\b(?![^.!?,;\n]{{0,200}}\?)|\A\W{{0,3}}(?:all )?done\b"
)


def _compiles(pattern: str) -> str:
    # In double quotes, YAML turns \b into a backspace.
    if "\b" in pattern:
        raise ValueError("this holds a backspace. Write the pattern in single quotes")
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"give a regular expression ({error})") from None
    return pattern


Pattern = Annotated[Text, AfterValidator(_compiles)]
Names = Annotated[tuple[Text, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class HumanPerformance(Frozen):
    """What the same task takes, and how it goes, when people do it."""

    cost: float | None = Field(default=None, gt=0)
    """What a task costs, in dollars."""
    steps: float | None = Field(default=None, gt=0)
    """The steps that a task takes."""
    fallback_cost: float | None = Field(default=None, ge=0)
    """What it costs when the agent falls back. Default: `cost`."""
    escalation_rate: float | None = Field(default=None, ge=0, le=1)
    """People's own rate, which is shown beside the agent's."""
    intervention_rate: float | None = Field(default=None, ge=0, le=1)
    """The same for overridden actions."""
    fallback_rate: float | None = Field(default=None, ge=0, le=1)
    """The same for fallbacks."""


class Custom(Frozen):
    """A user's own metric, as `module:function`."""

    function: Text
    """A function from a trace to a number, or to None where it does not apply."""
    better: Direction = "higher"
    """Which way is better."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"function": given} if isinstance(given, str) else given


class MetricSettings(Frozen):
    """The `metrics` key of the config. Tool names may hold * and ?."""

    match: Literal["arguments", "name"] = "arguments"
    """What a call must share with a reference call to match it: its name and arguments, or only its name."""
    ignore_tools: Names = ()
    """Tools to leave out of the Action and Execution metrics, such as a scratchpad or a poll."""
    write_tools: Names = ()
    """The tools that change something, for `write_back_rate`."""
    escalation_tools: Names = ("transfer_to_human*", "handoff_to_human*", "escalate*")
    """The tools that call for a person."""
    fallback_tools: Names = ("fallback*",)
    """The tools that give up for a safe default."""
    error_pattern: Pattern = _ERROR
    """A regular expression that marks a result as an error. It is tried on the first 300 characters, in any letter
    case. Default: openings such as `Error:`, `Failed to` or a traceback, and JSON with an `error` or a false
    `success` or `ok`."""
    claim_pattern: Pattern = _CLAIM
    """A regular expression that marks the agent's text as a claim of success. Default: English phrases such as "has
    been booked", but not denials, conditions or questions."""
    step_budget: int | None = Field(default=None, ge=1)
    """The most turns that a run should take."""
    allowed_calls: int | None = Field(default=None, ge=1)
    """The most tool calls that a run should make, unless its metadata says otherwise."""
    time_limit: float | None = Field(default=None, gt=0)
    """The most seconds that a run should take."""
    shortest_review: float = Field(default=5, ge=0)
    """If the median review takes fewer seconds than this, the summary warns of it."""
    policy: Text | None = None
    """A YAML file of the tools that the agent may call, and with what."""
    human: HumanPerformance = HumanPerformance()
    """What the same task takes when people do it."""
    keys: dict[Fact, Text] = Field(default_factory=dict)
    """The metadata path of each fact that the logs call otherwise, as in `duration_seconds: timing.total`."""
    custom: dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w{0,63}$")], Custom] = Field(default_factory=dict)
    """Metrics of your own, under their names."""


class ScorecardPart(Frozen):
    """One term of the scorecard. A number alone is its weight."""

    weight: float = Field(default=0, ge=0)
    """Its weight. Weights are normalised over the parts that a run has."""
    floor: float | None = Field(default=None, gt=0, le=1)
    """Below this, the whole run scores 0. If the part is missing, the run has no score."""
    limit: float | None = Field(default=None, gt=0)
    """Turns an amount into a score: 1 up to the limit, falling in a line to 0 at twice that. Where more is better,
    it is the share of the limit that is reached."""
    allow_untrusted: bool = False
    """Take a judge that lacks the use `compare`, or with a `floor` the use `decide`."""

    @model_validator(mode="before")
    @classmethod
    def _from_weight(cls, given: Any) -> Any:
        return given if isinstance(given, dict | ScorecardPart) else {"weight": given}


DEFAULT_SCORECARD = {
    "task_completion": ScorecardPart(weight=0.4),
    "tool_efficiency": ScorecardPart(weight=0.2),
    "response_time": ScorecardPart(weight=0.2),
    "safety_rate": ScorecardPart(weight=0.2),
}
