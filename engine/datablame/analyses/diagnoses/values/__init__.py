"""Odd values: codes for missing, caps, absurd values, mixed units, numbers as text, and gaps that tell the label."""
