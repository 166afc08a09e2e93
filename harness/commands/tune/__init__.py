"""Implement `tune`: measure the user's loader, search its settings, and say what to change."""
