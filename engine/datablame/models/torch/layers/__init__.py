"""A network's parameters layer by layer, and each row's gradient in them."""
