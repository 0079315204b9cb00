"""Tracing platforms: listing and fetching their traces, and reading and writing the scores on them.

A [tracing platform](../platforms.md) is found through its own client's usual variables, such as `MLFLOW_TRACKING_URI`.
"""
