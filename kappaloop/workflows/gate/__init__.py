"""Gating a release: `kappaloop check`."""
