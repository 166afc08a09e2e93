"""Find out what an environment really holds and loads."""
