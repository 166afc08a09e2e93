"""Turn the records of trials into evidence. Nothing here starts a process."""
