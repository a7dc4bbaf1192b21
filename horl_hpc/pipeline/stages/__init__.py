"""One module for each stage: `run` does its work, and `stage_in`, if present, runs at submission."""
