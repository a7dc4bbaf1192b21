"""Starting processes, here or through SLURM. Nothing in this package knows of models."""
