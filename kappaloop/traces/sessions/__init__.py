"""Joining the turns of a session into one run."""
