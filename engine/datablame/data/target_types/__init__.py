"""All that differs between one kind of label and another. `protocol.py` lists it, and `registry.py` the kinds."""
