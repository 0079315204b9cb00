"""The callbacks by which long work tells its caller how it is going."""

from collections.abc import Callable

from kappaloop.core.verdict import Usage

# Told the verdicts obtained so far, the number to obtain, and what they have taken.
OnProgress = Callable[[int, int, Usage], None]

# Told what is being done now.
OnStatus = Callable[[str], None]

# Told what the user should know, although the work goes on.
OnWarning = Callable[[str], None]
