"""Measuring judges against labels: `kappaloop calibrate`, `agreement` and `swap`."""
