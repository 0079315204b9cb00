"""Getting started: `kappaloop demo` and `init`."""
