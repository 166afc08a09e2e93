"""Whether real training scripts get a patch that keeps its promise."""
