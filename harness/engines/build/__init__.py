"""Build the layers of a cell from its locked files."""
