"""`audit` and `tune` on loaders whose truth is known."""
