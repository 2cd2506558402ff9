"""Rows: their interface, the readers that give them, and passes over them."""
