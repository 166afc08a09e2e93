"""`export`: write a cell as a Dockerfile or a wheel."""
