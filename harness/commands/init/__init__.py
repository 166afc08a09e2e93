"""`init`: write the files that a project starts from."""
