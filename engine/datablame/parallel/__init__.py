"""Spreading independent work over processes or a cluster."""
