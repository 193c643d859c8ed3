"""The two front ends: the dashboard and the command line."""
