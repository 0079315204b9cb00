"""Judging traces and storing the verdicts: `kappaloop sweep` and `cost`."""
