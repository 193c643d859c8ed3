"""What is measured on the targets. `protocol.py` says what a metric is, and `registry.py` lists them."""
