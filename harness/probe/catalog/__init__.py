"""The decoders, pipelines and recipes. The host reads the same records."""
