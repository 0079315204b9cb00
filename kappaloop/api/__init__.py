"""The Python interface: check the arguments, call a workflow, and return its result."""
