"""A fitted model taken as a kernel machine, on plain arrays.

`smoothers.py` and `leaf_smoother.py` solve with a kernel, such as that of `leaves.py`. `machine.py` says what a machine
answers, and each other file is the machine of one kind of model. Arrays cover the training rows and then the test rows,
and `rows` index into that.
"""
