"""Loaders as users write them. cases.py says which are faulty."""
