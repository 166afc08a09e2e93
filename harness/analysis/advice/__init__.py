"""Choose the smallest change that is as fast as the best."""
