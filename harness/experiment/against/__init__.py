"""`run --against`: the former selves of cells and cases, at a git ref."""
