"""Process metrics that need no model, their summaries, and the scorecard."""
