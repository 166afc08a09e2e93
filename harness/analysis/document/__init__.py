"""Build the one JSON document that describes a run."""
