"""What a cell contains: its Python and its requirements."""
