"""Docker and Podman. Building: build, archive, export. Running: run, user_image."""
