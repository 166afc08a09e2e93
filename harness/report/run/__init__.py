"""Say what a run found: its sentences and its tables, as blocks."""
