"""Finding causes: bisect, explain and doctor."""
