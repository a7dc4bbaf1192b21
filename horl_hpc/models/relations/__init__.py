"""Frame models: they score the predicates of each pair in one frame."""
