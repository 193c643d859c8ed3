"""A fitted estimator as preprocessing steps and a head: taking it apart, scoring it, refitting it.

This is no family. It holds what the families share.
"""
