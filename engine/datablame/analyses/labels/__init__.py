"""Which rows are duplicates?"""
