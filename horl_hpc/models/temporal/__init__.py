"""Temporal models: they refine a frame model's scores over a whole video."""
