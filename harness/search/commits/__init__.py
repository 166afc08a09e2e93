"""Find the commit behind a change: `bisect --commits` and `--repo`."""
