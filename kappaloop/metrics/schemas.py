"""Arguments against the JSON Schema that the agent was given."""

import json
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from kappaloop.core.measurement import Value
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.run import RunFacts


def argument_validity(run: RunFacts) -> Value:
    """Only calls whose tool has a JSON Schema count. `nullable: true` allows null."""
    schemas = {tool.name: tool.parameters for tool in run.trace.tools if isinstance(tool.parameters, dict)}
    calls = [action.call for action in run.needed_actions() if action.call.name in schemas]
    if not calls:
        raise MissingError("no tool that was called has a schema")
    run.need_arguments()
    try:
        checks = {name: _validator(json.dumps(schemas[name])) for name in {call.name for call in calls}}
        valid = sum(checks[call.name].is_valid({} if call.arguments is None else call.arguments) for call in calls)
    except (SchemaError, Unresolvable, RecursionError, re.error):
        raise MissingError("a tool's schema is not valid JSON Schema, or refers to another file") from None
    return Value(valid, len(calls))


@lru_cache(maxsize=512)
def _validator(text: str) -> Any:
    schema = json.loads(text)
    if "properties" in schema:  # Or arguments that are broken JSON, and so are text, would pass.
        schema.setdefault("type", "object")
    kind = (
        validators.validator_for(schema, Draft202012Validator)
        if isinstance(schema.get("$schema"), str)
        else Draft202012Validator
    )
    kind.check_schema(schema)
    checks = {**kind.VALIDATORS, "multipleOf": _multiple_of}
    kind = validators.extend(kind, {keyword: _unless_nullable(check) for keyword, check in checks.items()})  # type: ignore[no-untyped-call]
    schema.pop("$schema", None)  # Or a reference to the root would bring the plain validator back.
    # An empty registry, because the default one fetches any address that a schema names.
    return kind(schema, registry=Registry())


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Check `multipleOf` in decimals, as JSON writes them. In binary, 19.99 is no multiple of 0.01."""
    try:
        is_valid = not validator.is_type(value, "number") or not Fraction(str(value)) % Fraction(str(step))
    except ValueError:  # NaN or infinity
        is_valid = False
    if not is_valid:
        yield ValidationError("not a multiple")


def _unless_nullable(check: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a keyword's check so that null passes where the schema has `nullable: true`, as in OpenAPI and Gemini."""
    return lambda validator, rule, value, schema: (
        () if value is None and schema.get("nullable") is True else check(validator, rule, value, schema)
    )
