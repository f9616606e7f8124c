"""One file for each GPU vendor."""
