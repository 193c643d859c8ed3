"""One file for each influence method, and the registry that lists them."""
