"""Run cells as containers, under Docker or Podman."""
