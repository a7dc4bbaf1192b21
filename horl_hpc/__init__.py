"""Video scene-graph training, from videos to a recall table."""

__version__ = "0.1.0"
