"""Small OpenTelemetry spans for tests."""

import json

from kappaloop.traces.formats.registry import BUILTIN
from kappaloop.traces.objects import as_json


def span(name, parent=None, start=0, end=None, *, trace_id="t1", status=None, **attributes):
    """A span of a flat dump, at times in seconds. A double underscore in a keyword is a dot."""
    return {
        "trace_id": trace_id,
        "span_id": name,
        "parent_span_id": parent,
        "name": name,
        "start_time": (1_800_000_000 + start) * 10**9,
        "end_time": (1_800_000_000 + (start + 1 if end is None else end)) * 10**9,
        "status": {"code": status},
        "attributes": {key.replace("__", "."): value for key, value in attributes.items() if value is not None},
    }


def model_span(name, parent, start, asked=None, reply=None, tokens=(None, None), **more):
    return span(
        name,
        parent,
        start,
        gen_ai__operation__name="chat",
        gen_ai__input__messages=asked and json.dumps(asked),
        gen_ai__output__messages=reply and json.dumps([reply]),
        gen_ai__usage__input_tokens=tokens[0],
        gen_ai__usage__output_tokens=tokens[1],
        **more,
    )


def tool_span(name, parent, start, tool, arguments=None, output=None, call_id=None, **more):
    return span(
        name,
        parent,
        start,
        gen_ai__operation__name="execute_tool",
        gen_ai__tool__name=tool,
        gen_ai__tool__call__id=call_id,
        gen_ai__tool__call__arguments=json.dumps(arguments) if isinstance(arguments, dict) else arguments,
        gen_ai__tool__call__result=output,
        **more,
    )


def agent_span(name, parent=None, start=0, end=100, **more):
    return span(name, parent, start, end, gen_ai__operation__name="invoke_agent", gen_ai__agent__name=name, **more)


def as_otlp(spans):
    """Flat spans in the OTLP envelope."""

    def value(given):
        return {"intValue": str(given)} if isinstance(given, int) else {"stringValue": given}

    listed = [
        {
            "traceId": each["trace_id"],
            "spanId": each["span_id"],
            "parentSpanId": each["parent_span_id"] or "",
            "name": each["name"],
            "startTimeUnixNano": str(each["start_time"]),
            "endTimeUnixNano": str(each["end_time"]),
            "status": each["status"],
            "attributes": [{"key": key, "value": value(given)} for key, given in each["attributes"].items()],
        }
        for each in spans
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


def logged_run(*records):
    """The run as its reader hands it on, with the evidence that a trace does not keep."""
    plain = list(map(as_json, records))
    format = next(each for each in BUILTIN if each.recognises(plain[0]))
    parts = [part for record in plain for part in format.read(record)]
    (run,) = parts[0].join(parts[0].key, parts)
    return run


def calls_of(trace):
    return [(call.name, call.arguments, call.result) for call in trace.calls]
