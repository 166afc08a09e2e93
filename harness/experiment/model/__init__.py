"""The matrix's `model`: say how its answers change when a pipeline gives it other pixels."""
