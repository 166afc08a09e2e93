"""Find where the user's source makes a loader, and run that source with a patch."""
