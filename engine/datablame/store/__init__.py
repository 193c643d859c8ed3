"""What is kept on disk: the cache and saved studies."""
