"""Bring a lock up to date: add the parts that it lacks, or upgrade those that float."""
