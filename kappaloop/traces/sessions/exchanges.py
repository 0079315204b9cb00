"""A turn's trace cut into exchanges: each is a message of the user's, and all that the agent did about it."""

from dataclasses import dataclass, field
from functools import cached_property

from kappaloop.core.trace import Step, Trace
from kappaloop.traces.spans.replay import split_context


@dataclass(frozen=True)
class Exchange:
    """`request` is None where the agent spoke unasked. `lead` has the system's messages just before the request."""

    request: Step | None
    work: tuple[Step, ...] = ()
    lead: tuple[Step, ...] = ()

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.lead, *([self.request] if self.request else []), *self.work)

    @cached_property
    def words(self) -> tuple[str, str]:
        """The request and the last reply, which is what any replay keeps."""
        reply = next((step.text for step in reversed(self.work) if step.role == "assistant" and step.text), "")
        return plain(self.request.text if self.request else ""), plain(reply)

    def replays(self, earlier: "Exchange") -> bool:
        """One side may have been trimmed or added to, as when retrieved text is put before a question."""
        pairs = list(zip(self.words, earlier.words, strict=True))
        return any(new and new == old for new, old in pairs) and all(new in old or old in new for new, old in pairs)


@dataclass
class Turn:
    """One trace of a session. `context` is the history that a trace of spans has in its task, as text."""

    trace: Trace
    context: str = ""
    exchanges: list[Exchange] = field(default_factory=list)

    @classmethod
    def of(cls, trace: Trace) -> "Turn":
        context, task = split_context(trace.task)
        asked = [Step(role="user", text=task)] if task else []
        steps = [*trace.steps[: trace.steps_before_task], *asked, *trace.steps[trace.steps_before_task :]]
        turn = cls(trace, context)
        request, work, lead = None, list[Step](), tuple[Step, ...]()
        for step in steps:
            if step.role != "user":
                work.append(step)
                continue
            end = len(work)
            while end and work[end - 1].role == "system":
                end -= 1
            if request or end:
                turn.exchanges.append(Exchange(request, tuple(work[:end]), lead))
            request, work, lead = step, [], tuple(work[end:])
        turn.exchanges.append(Exchange(request, tuple(work), lead))
        return turn

    @cached_property
    def _timed_spans(self) -> set[str]:
        return {span.id for span in self.trace.spans if span.started_at}

    def was_traced(self, step: Step) -> bool:
        """Whether a span saw this step being made, which proves that it is no replay."""
        return step.span_id in self._timed_spans


def plain(text: str) -> str:
    return " ".join(text.split())
