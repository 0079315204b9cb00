"""Grouping the failed runs into kinds, and making a judge of a kind."""
