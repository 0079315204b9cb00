"""Writing the audit as a page or as Markdown: `kappaloop report`."""
