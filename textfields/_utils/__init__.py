"""Errors, argument checks, the registry, atomic writes and progress bars."""
