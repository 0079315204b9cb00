"""Reading descriptions out of the source code."""

import ast
import inspect
import re
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any

from docs.generate.markdown import UNDESCRIBED, prose


def syntax_of(described: Any) -> Any:
    """The syntax tree of a class or function."""
    found: Any = module_syntax(described.__module__)
    for name in described.__qualname__.split("."):
        found = next(each for each in found.body if getattr(each, "name", None) == name)
    return found


@cache
def module_syntax(module: str) -> ast.Module:
    return ast.parse(inspect.getsource(import_module(module)))


def attribute_of(owner: type, name: str) -> tuple[str, str]:
    """An attribute's type, and the docstring on the line under it."""
    declaring = next(each for each in owner.__mro__ if name in inspect.get_annotations(each))
    for line, below in pairwise([*syntax_of(declaring).body, None]):
        if isinstance(line, ast.AnnAssign) and ast.unparse(line.target) == name:
            text = ast.literal_eval(below.value) if isinstance(below, ast.Expr) else ""
            return type_text(line.annotation), inspect.cleandoc(text)
    raise LookupError(name)


def type_text(hint: ast.expr | None) -> str:
    text = ast.unparse(hint) if hint else ""
    return re.sub(r"Annotated\[(\w+), Field\(.*?\)\]|results\.", r"\1", text).replace("'", '"')


def details(module: str) -> str:
    """What a module's docstring says after its first line."""
    return prose((inspect.getdoc(import_module(f"kappaloop.{module}")) or "").partition("\n\n")[2])


def split_default(description: str | None) -> tuple[str, str]:
    """A description, and apart from it what its last sentence, "Default: ...", says."""
    meaning, _, default = " ".join((description or "").split()).partition("Default: ")
    default = default.removesuffix(".")
    is_value = re.fullmatch(r"[\w/]*[\d.][\w./]*", default)
    return meaning.strip() or UNDESCRIBED, f"`{default}`" if is_value else default
