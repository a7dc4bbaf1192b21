"""The processes that work on one stage together."""
