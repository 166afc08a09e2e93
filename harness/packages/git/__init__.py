"""Read git repositories, and write out their commits."""
