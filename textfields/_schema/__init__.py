"""Whole rows: several fields under their names."""
