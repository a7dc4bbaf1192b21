"""Everything kept on disk: stage results, shards, weights, metrics and run records."""
