"""Files and frames in, rows with stable ids out."""
