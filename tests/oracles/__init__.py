"""Naive NumPy versions of the algorithms, which the fast paths are tested against."""
