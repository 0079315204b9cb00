"""Kinds of failure: a short list of names, each with a description."""

from collections.abc import Mapping

Kinds = Mapping[str, str]

# The kind of a failure that fits none on the list.
OTHER = "other"
