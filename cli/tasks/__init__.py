"""Read task files as people save them."""
