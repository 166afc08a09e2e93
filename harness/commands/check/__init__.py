"""Find problems in shards or a folder of images."""
