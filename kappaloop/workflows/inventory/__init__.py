"""Saying what trace files hold: `kappaloop traces`."""
