"""Time, trace and profile a workload, and read its memory."""
