"""Showing results: the terminal, progress, Markdown, pages and charts."""
