"""The probe's processes: a cell's worker, its children, and the decoder."""
