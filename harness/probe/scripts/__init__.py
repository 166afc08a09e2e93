"""Execute a user's script, and watch what it does."""
