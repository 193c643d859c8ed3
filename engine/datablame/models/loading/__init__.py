"""Model files, whether they are trusted, and the releases of the libraries that saved them."""
