"""Find the release or the axis behind a change: `bisect`, `explain` and `run --bisect`."""
