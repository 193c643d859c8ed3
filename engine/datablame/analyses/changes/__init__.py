"""The kinds of change to the training data, the one judge of them, and the corrected data."""
