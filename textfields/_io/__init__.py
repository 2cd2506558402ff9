"""The one place that opens, decompresses and decodes a file."""
