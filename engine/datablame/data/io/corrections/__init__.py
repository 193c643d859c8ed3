"""Writing dropped rows and new labels back into the user's file. `corrected_file.py` is the entry."""
