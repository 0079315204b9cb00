"""The release gate, drift, rules, objectives and alerts."""
