"""Strict settings: what is computed (an experiment) apart from where it runs (a site)."""
