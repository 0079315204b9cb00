"""Showing the stored metrics on one page: `kappaloop dashboard`."""
