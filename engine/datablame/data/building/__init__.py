"""From the inputs as they were loaded to a checked `Dataset`. `dataset_builder.py` has the steps."""
