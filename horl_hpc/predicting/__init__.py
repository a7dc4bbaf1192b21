"""Exported models, and their use on footage that has no annotations."""
