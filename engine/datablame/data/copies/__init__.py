"""The one meaning of "the same row", which the split, its warning and the list of duplicates all go by.

`tables`, `texts` and `pictures` each say which rows of their kind are alike, and how likely that is by chance. `search`
picks among them, and `leaks` decides whether test rows are more like training rows than chance would make them.
"""
