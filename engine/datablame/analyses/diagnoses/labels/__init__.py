"""Which labels are wrong? `label_issues.py` is the entry."""
