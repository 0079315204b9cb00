"""Measuring the agent's runs: `kappaloop metrics` and `history`."""
