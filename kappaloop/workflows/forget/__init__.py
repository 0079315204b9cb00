"""Removing runs from the store and from Label Studio."""
