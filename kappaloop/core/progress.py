"""The callbacks by which long work tells its caller how far it has come."""

from collections.abc import Callable

from kappaloop.core.verdict import Usage

# Told the verdicts obtained so far, the number to obtain, and what they have taken.
OnProgress = Callable[[int, int, Usage], None]

OnStatus = Callable[[str], None]
