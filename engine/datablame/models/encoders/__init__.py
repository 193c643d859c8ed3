"""Turning texts and pictures into vectors."""
