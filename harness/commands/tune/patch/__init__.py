"""Turn the advice into a patch for the user's source, and try that patch."""
