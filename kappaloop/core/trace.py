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
    """A tool that the agent was offered. `parameters` is its JSON Schema."""

    name: str
    description: str = ""
    parameters: Any = None


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A call and what came back. Arguments that are not valid JSON stay as the text that was sent."""

    name: str
    arguments: Any = None
    result: str | None = None
    failed: bool = False
    span_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Step:
    """One turn after the task.

    A tool's result is kept on its call, so a step with the role `tool` is a result that matched no call. A tool
    that the provider runs answers within the turn. `answer_start` is then where the text after its result begins.
    `position` is the index of its first message, from 0, where the log has the run as one list of messages.
    """

    role: Role
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    agent: str | None = None
    span_id: str | None = None
    answer_start: int | None = None
    position: int | None = field(default=None, compare=False)

    @property
    def text_before_calls(self) -> str:
        return self.text[: self.answer_start]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A plan of the agent's. `step` is where it appeared, from 1; None if the log gave it apart.

    `quoted_by` names the model that pointed it out, where no rule did.
    """

    text: str
    step: int | None = None
    quoted_by: str | None = None

    @property
    def source(self) -> PlanSource:
        return "model" if self.quoted_by else "rules" if self.step else "field"


@dataclass(frozen=True, kw_only=True)
class Trace:
    """One run of an agent: what it was asked, what it had, and what it did.

    `plan` is its first plan, and `revisions` are the later ones. `record_hash` stands for the log's record, however
    that is read. `doubts` are the signs that this reading does not match it. `expected` is the right answer, for the
    judges that ask for it. `turn_ids` name the traces of a session that were joined into this one. `steps_before_task`
    counts the steps that the log has before the user's first message.
    """

    id: str
    task: str = ""
    instructions: str = ""
    tools: tuple[Tool, ...] = ()
    steps: tuple[Step, ...] = ()
    plan: Plan | None = None
    reference: tuple[ToolCall, ...] | None = None
    success: bool | None = None
    group: str | None = None
    agent_version: str | None = None
    model: str | None = None
    started_at: datetime | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    session: str | None = None
    spans: tuple[Span, ...] = ()
    revisions: tuple[Plan, ...] = ()
    expected: str | None = None
    turn_ids: tuple[str, ...] = field(default=(), compare=False)
    steps_before_task: int = field(default=0, compare=False)
    record_hash: str | None = field(default=None, compare=False)
    doubts: tuple[Doubt, ...] = field(default=(), compare=False)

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
