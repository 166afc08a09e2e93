"""`bisect`: find the release or the commit behind a change."""
