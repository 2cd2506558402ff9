"""Batches for training loops, and preprocessing attached to models."""
