"""What stands behind the methods of `Study`: check the arguments, look in the cache, compute, and label."""
