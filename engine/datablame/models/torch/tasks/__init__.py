"""The ways to call a network. `protocol.py` says what one has to answer, and `registry.py` lists them."""
