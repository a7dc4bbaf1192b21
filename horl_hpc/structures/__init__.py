"""The frozen types that pass between layers, and array operations on them."""
