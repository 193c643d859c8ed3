"""A study's immutable definition, what is derived from it and cached, and saving and opening it."""
