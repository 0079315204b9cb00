"""Finding the agent's plans by rule. Few logs have a field for them."""
