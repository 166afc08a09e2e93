"""Compare stored runs: two with `compare`, and many with `history`."""
