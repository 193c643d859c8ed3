"""Out-of-sample predictions of each row's label: made without that row, its copies or its group."""
