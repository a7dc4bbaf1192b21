"""What the benchmarks share: clocks, generated data and the stock detector."""
