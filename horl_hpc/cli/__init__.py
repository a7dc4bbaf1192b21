"""The horl command."""
