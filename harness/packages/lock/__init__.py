"""The lock file, and the parts that it holds."""
