"""Compare the outputs of two executions."""
