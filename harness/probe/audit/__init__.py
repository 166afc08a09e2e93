"""Account for what a loader delivers. docs/reference/audit.md explains the method."""
