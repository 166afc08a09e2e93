"""Run a program so that it changes none of the user's files, and leaves no process behind.

`start` is the host's side. The other modules run in the supervisor, which must start quickly.
"""
