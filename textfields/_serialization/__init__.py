"""Saving and loading: the state of an object, and the files that hold it."""
