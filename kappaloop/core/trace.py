"""One run of an agent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from kappaloop.core.digest import digest
from kappaloop.core.doubt import Doubt
from kappaloop.core.span import Span, Tokens

Role = Literal["system", "user", "assistant", "tool"]
PlanSource = Literal["field", "rules", "model"]


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A tool that the agent was offered."""

    name: str
    """The name that calls use."""
    description: str = ""
    """What the agent was told of it."""
    parameters: Any = None
    """Its JSON Schema."""


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A call and what came back."""

    name: str
    """The tool's name."""
    arguments: Any = None
    """Its arguments. If they are not valid JSON, they stay as the text that was sent."""
    result: str | None = None
    """What came back, if the log has it."""
    failed: bool = False
    """Whether the log marks the call as failed."""
    span_id: str | None = None
    """The id of its span."""


@dataclass(frozen=True, kw_only=True)
class Step:
    """One turn after the task."""

    role: Role
    """Who spoke. A tool's result is kept on its call, so the role "tool" is for a result that matched no call."""
    text: str = ""
    """What was said."""
    reasoning: str = ""
    """The model's thinking, where the log has it."""
    calls: tuple[ToolCall, ...] = ()
    """The tool calls of this turn."""
    agent: str | None = None
    """The agent's name, in a run of several."""
    span_id: str | None = None
    """The id of its span."""
    answer_start: int | None = None
    """A tool that the provider runs answers within the turn. This is where the text after its result begins."""
    position: int | None = field(default=None, compare=False)
    """The index of its first message, from 0, where the log has the run as one list of messages."""

    @property
    def text_before_calls(self) -> str:
        return self.text[: self.answer_start]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A plan of the agent's."""

    text: str
    """The plan in the agent's words."""
    step: int | None = None
    """The step in which it appeared, from 1, or None if the log gave it apart."""
    quoted_by: str | None = None
    """The model that pointed it out, where no rule did."""

    @property
    def source(self) -> PlanSource:
        """How it was found: "field", "rules" or "model"."""
        return "model" if self.quoted_by else "rules" if self.step else "field"


@dataclass(frozen=True, kw_only=True)
class Trace:
    """One run of an agent: what it was asked, what it had, and what it did."""

    id: str
    """The name by which verdicts and labels find the run."""
    task: str = ""
    """What the user first asked."""
    instructions: str = ""
    """The system prompt."""
    tools: tuple[Tool, ...] = ()
    """The tools that the agent was offered."""
    steps: tuple[Step, ...] = ()
    """The turns after the task, as judges see them."""
    plan: Plan | None = None
    """The agent's first plan."""
    reference: tuple[ToolCall, ...] | None = None
    """The calls of a correct run."""
    success: bool | None = None
    """Whether the log marks the run as a success."""
    group: str | None = None
    """What the runs of one task share. Intervals count a group as one unit."""
    agent_version: str | None = None
    """The version of the agent that made the run."""
    model: str | None = None
    """The agent's model, as the record names it."""
    started_at: datetime | None = None
    """When the run started."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Your own facts about the run, to filter and slice by."""
    session: str | None = None
    """The conversation that the run is a turn of."""
    spans: tuple[Span, ...] = ()
    """Its timed operations, which no judge sees."""
    revisions: tuple[Plan, ...] = ()
    """The later plans."""
    expected: str | None = None
    """The right answer, for the judges that ask for it."""
    turn_ids: tuple[str, ...] = field(default=(), compare=False)
    """The ids of the traces of a session that were joined into this one."""
    steps_before_task: int = field(default=0, compare=False)
    """How many steps the log has before the user's first message."""
    record_hash: str | None = field(default=None, compare=False)
    """Stands for the log's record, however that is read."""
    doubts: tuple[Doubt, ...] = field(default=(), compare=False)
    """The signs that it was misread."""

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """Every tool call in order. Judges and labels number them from 1."""
        return tuple(call for step in self.steps for call in step.calls)

    @property
    def agent_model(self) -> str | None:
        """The model behind the agent, if the record or its metadata names one."""
        named = self.model or self.metadata.get("model")
        return named if named and isinstance(named, str) else None

    @property
    def tokens(self) -> Tokens:
        """The tokens of every model call that recorded some, each counted once."""
        return Tokens.total(span.tokens for span in self.spans)

    @property
    def length(self) -> int:
        """The number of characters in the task, the plan and the steps."""
        calls = sum(len(str(call.arguments)) + len(call.result or "") for call in self.calls)
        plan = len(self.plan.text) if self.plan and self.plan.step is None else 0
        return len(self.task) + plan + calls + sum(len(step.text) + len(step.reasoning) for step in self.steps)

    @property
    def has_text(self) -> bool:
        """Whether the log holds any words of the task or the steps. Tracing can be set to record none."""
        return bool(self.task) or any(step.text or step.reasoning for step in self.steps)

    def numbered_steps(self) -> Iterator[tuple[int, Step, list[tuple[int, ToolCall]]]]:
        """Each step and its calls, with the numbers by which both judges and annotators cite them."""
        calls_before = 0
        for number, step in enumerate(self.steps, start=1):
            yield number, step, list(enumerate(step.calls, start=calls_before + 1))
            calls_before += len(step.calls)

    @cached_property
    def hash(self) -> str:
        """A hash of everything that any judge can see, and nothing else.

        Revisions and a quoted plan are copies of what is in the steps. The judge decides whether it is shown them, so
        its fingerprint covers them. The expected answer is left out, so that adding one outdates no other verdict.
        """
        # Spelled out so that a new field cannot change the keys of stored verdicts.
        steps = [
            [
                s.role,
                s.agent,
                s.text,
                s.reasoning,
                [[c.name, c.arguments, c.result, c.failed] for c in s.calls],
            ]
            for s in self.steps
        ]
        tools = [[tool.name, tool.description, tool.parameters] for tool in self.tools]
        plan = [self.plan.text, self.plan.step] if self.plan and not self.plan.quoted_by else None
        reference = None if self.reference is None else [[c.name, c.arguments] for c in self.reference]
        return digest([self.task, self.instructions, tools, steps, plan, reference])
