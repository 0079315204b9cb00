"""The Jinja environment of every page. It escapes all text, and holds the frame and style that pages share."""

from importlib.metadata import version

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from kappaloop.core.notes import NO_VALUE
from kappaloop.display.links import Linker, Runs


def templates_of(package: str) -> Environment:
    """Return an environment that loads the `templates` folder of `package`, and then the shared templates."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"version": version("kappaloop"), "link": Linker(), "Runs": Runs, "NO_VALUE": NO_VALUE}
    return environment
