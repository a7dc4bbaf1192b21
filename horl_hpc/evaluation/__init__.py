"""Recall and average precision, on arrays."""
