"""A conversation that grows turn by turn, taking from each only what it does not replay."""

from dataclasses import replace

from kappaloop.core.trace import Step
from kappaloop.traces.sessions.exchanges import Exchange, Turn, plain
from kappaloop.traces.spans.replay import with_context


class Dialogue:
    """A turn's last exchange is its own, even if it was said before. Only those before it can be a replay."""

    def __init__(self, first: Turn) -> None:
        self.instructions = first.trace.instructions
        self._latest_instructions = self.instructions
        self._exchanges = _with_history(first.context, first.exchanges)

    @property
    def task_and_steps(self) -> tuple[str, tuple[Step, ...]]:
        steps = [step for exchange in self._exchanges for step in exchange.steps]
        start = next((number for number, step in enumerate(steps) if step.role == "user"), None)
        return "" if start is None else steps.pop(start).text, tuple(steps)

    def add(self, turn: Turn) -> None:
        exchanges = self._without_opening_replay(turn)
        count, position = self._replayed(turn, exchanges)
        history, new = exchanges[:count], exchanges[count:]
        last = self._exchanges[-1]
        ends_with_last = bool(history) and history[-1].replays(last)
        if ends_with_last and not last.words[1]:  # A streamed reply is often logged only in the next turn's history.
            self._exchanges[-1] = _continued(last, history[-1], turn) or replace(
                last, work=(*last.work, *(step for step in history[-1].work if not step.calls))
            )
        elif not ends_with_last and (longer := _continued(last, new[0], turn)):
            # With no history to show otherwise, the same exchange again was said again.
            is_logged_twice = bool(history) and position == len(self._exchanges) - 1
            if longer != last or is_logged_twice:
                self._exchanges[-1] = longer
                new = new[1:]
        if new:
            new = _with_history(self._unknown_part(turn.context), new)
            new[0] = replace(new[0], lead=(*self._changed_instructions(turn), *new[0].lead))
            self._exchanges += new

    def _without_opening_replay(self, turn: Turn) -> list[Exchange]:
        """The turn's exchanges. A window of history can open in the middle of one, or on a request with no reply."""
        first, *others = turn.exchanges
        last = self._exchanges[-1]
        if not first.request and others:
            known = [step for exchange in self._exchanges for step in exchange.work]
            unknown = (step for step in first.work if turn.was_traced(step) or not _is_among(step, known))
            work = tuple(step for step in unknown if step.role != "tool")
            return [Exchange(None, work), *others] if work else others
        # The opening messages of the user were read as one task.
        if first.request and last.request and not last.work:
            rest = first.request.text.removeprefix(f"{last.request.text}\n\n")
            if rest != first.request.text:
                return [last, replace(first, request=replace(first.request, text=rest)), *others]
        return turn.exchanges

    def _replayed(self, turn: Turn, exchanges: list[Exchange]) -> tuple[int, int]:
        """How many exchanges the turn opens with that are history, and how far into the conversation they reach."""
        count = position = 0
        for number, exchange in enumerate(exchanges[:-1], start=1):
            if any(map(turn.was_traced, exchange.work)):
                break
            places = (n for n in range(position, len(self._exchanges)) if exchange.replays(self._exchanges[n]))
            if (place := next(places, None)) is not None:
                count, position = number, place + 1
        return count, position

    def _unknown_part(self, context: str) -> str:
        """What a history in text has after the last thing that is known, as when a turn is missing from the export."""
        text = f"\n{context}\n"
        said = (step for each in reversed(self._exchanges) for step in reversed(each.steps) if step.text)
        for step in said if context else ():
            line = f"\n{'agent' if step.role == 'assistant' else step.role}: {step.text}\n"
            if (start := text.rfind(line)) >= 0:
                rest = text[start + len(line) - 1 :]
                lacks_reply = step is self._exchanges[-1].request and not self._exchanges[-1].work
                return (rest if lacks_reply else "".join(rest.partition("\nuser: ")[1:])).strip("\n")
        return context

    def _changed_instructions(self, turn: Turn) -> list[Step]:
        """Only the new lines, since many agents put the time or the user's state into a long prompt."""
        known = set(self._latest_instructions.splitlines())
        self._latest_instructions = turn.trace.instructions or self._latest_instructions
        added = "\n".join(line for line in turn.trace.instructions.splitlines() if line not in known).strip()
        return [Step(role="system", text=added)] if added else []


def _with_history(context: str, exchanges: list[Exchange]) -> list[Exchange]:
    first, *others = exchanges
    if not context:
        return [first, *others]
    request = first.request or Step(role="user")
    return [replace(first, request=replace(request, text=with_context(context, request.text))), *others]


def _continued(known: Exchange, later: Exchange, turn: Turn) -> Exchange | None:
    """The known exchange with what a later record of it adds, as after a call was approved. None if it is another."""
    if known.words[0] != later.words[0] or not known.work:
        return None
    for number, step in enumerate(later.work):
        if turn.was_traced(step) or not _is_among(step, known.work):
            break
        if _is_among(step, known.work[-1:]):
            last = known.work[-1]
            if len(step.calls) == len(last.calls):
                pairs = zip(last.calls, step.calls, strict=True)
                last = replace(last, calls=tuple(new if old.result is None else old for old, new in pairs))
            return replace(known, work=(*known.work[:-1], last, *later.work[number + 1 :]))
    return None


def _is_among(step: Step, known: list[Step] | tuple[Step, ...]) -> bool:
    """Whether the step repeats one of these, perhaps without its calls."""
    text = plain(step.text)
    calls = [(call.name, call.arguments) for call in step.calls]
    return any(
        (step.role, text) == (each.role, plain(each.text))
        and (not calls or calls == [(call.name, call.arguments) for call in each.calls])
        for each in known
    )
