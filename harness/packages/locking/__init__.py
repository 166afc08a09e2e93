"""Pin every file of every cell, and move those pins."""
