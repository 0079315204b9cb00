"""Tracing platforms: listing and fetching their traces, and reading and writing the scores on them."""
