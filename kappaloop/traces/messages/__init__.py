"""Messages in every dialect, and the conversation that they make."""
