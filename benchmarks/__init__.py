"""Times each stage against the usual way of doing its work. See docs/performance.md."""
