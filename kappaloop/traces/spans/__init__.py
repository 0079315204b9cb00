"""From the spans of a trace to its conversation, with each call and token counted once."""
