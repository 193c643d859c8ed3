"""The adapter for PyTorch networks. Importing any module here imports torch, which takes seconds."""
