"""Combinations of features, run through each interface and held to one batch reference."""
