"""The lowest layer: errors, ragged arrays, outputs and saved state."""
