"""The stages, their keys, and the order in which they run."""
