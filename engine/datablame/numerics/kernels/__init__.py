"""A fitted model taken as a kernel machine, on plain arrays.

`machine.py` says what a machine answers, and `leaf_smoother.py` solves with the kernel of `leaves.py`. Each other file
is the machine of one kind of model. Arrays cover the training rows and then the test rows, and `rows` index into that.
"""
