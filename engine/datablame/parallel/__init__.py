"""Spreading independent work over processes."""
