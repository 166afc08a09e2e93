"""Find what is wrong in shards or a folder of images."""
