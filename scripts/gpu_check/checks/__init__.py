"""The check's programs in Python. They need only NumPy and PyTorch beside opweave."""
