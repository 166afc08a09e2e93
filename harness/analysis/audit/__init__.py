"""Compare audits, and put their evidence into words."""
