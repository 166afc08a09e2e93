"""Chains lock, build, prove, measure and store."""
