"""Build the commits of a package, and search them for a change."""
