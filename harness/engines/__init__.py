"""Build locked cells, and start Python in them: in a container or as a local process."""
