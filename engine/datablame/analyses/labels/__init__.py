"""Which labels are wrong, and which rows are duplicates? `label_issues.py` is the entry."""
