"""Watching stored runs for trouble: `kappaloop monitor`, `drift` and `incidents`."""
