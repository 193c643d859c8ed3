"""Dropping and relabelling rows: what-if, gains, groups, export, the report."""
