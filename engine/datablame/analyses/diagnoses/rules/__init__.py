"""Short rules that name a group of rows, and the search for them."""
