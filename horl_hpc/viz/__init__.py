"""Pictures of graphs, timelines and curves, from plain values."""
