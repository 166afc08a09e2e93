"""Plant changes and harmless edits in scripts, and see what the gate makes of each."""
