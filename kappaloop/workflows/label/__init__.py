"""Collecting labels from people: `kappaloop sample`, `studio`, `labels` and `queue`."""
