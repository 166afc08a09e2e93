"""Judge a move between two requirements files: the command `upgrade`."""
