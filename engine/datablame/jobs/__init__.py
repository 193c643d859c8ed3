"""Typed requests, run in the background, with their status on disk."""
