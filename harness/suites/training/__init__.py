"""A training command as the source of a loader: what it runs, and with which Python."""
