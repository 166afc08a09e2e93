"""The messages between the host and the probe."""
