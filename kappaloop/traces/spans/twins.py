"""Model spans that two tracers made of one call, such as a framework's and its provider's SDK's."""

from collections.abc import Callable, Hashable, Iterable, Iterator

from kappaloop.core.span import Span


def _counts(span: Span) -> Hashable:
    return span.tokens and (span.tokens.input, span.tokens.output)


def find_twins(spans: Iterable[Span], mark: Callable[[Span], Hashable] = _counts) -> Iterator[tuple[Span, Span]]:
    """Yield (inner, outer) for each two spans that record the same model call.

    Such twins may share no parent or id. But one lies within the other under another name, with the same model and the
    same `mark`, which is their counts of tokens unless another is given.
    """
    timed = [
        (span.started_at.timestamp(), span.ended_at.timestamp(), key, span)
        for span in spans
        if span.kind == "model" and span.started_at and span.ended_at and (key := mark(span))
    ]
    latest: dict[Hashable, tuple[float, Span]] = {}
    for _, end, key, span in sorted(timed, key=lambda entry: (entry[0], -entry[1], entry[3].id)):
        outer_end, outer = latest.get(key, (0, span))
        if end <= outer_end and outer.name != span.name and _is_same_model(outer.model or "", span.model or ""):
            yield span, outer
        else:
            latest[key] = (end, span)


def _is_same_model(one: str, other: str) -> bool:
    """Whether one model name contains the other. One tracer may add the provider, or the release date."""
    return one in other or other in one
