"""From timed blocks to ratios, verdicts and profiles."""
