"""Improving a judge's prompt: `kappaloop improve` and `versions`."""
