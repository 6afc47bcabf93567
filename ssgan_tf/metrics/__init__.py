"""Distances between sets of features, in NumPy."""
