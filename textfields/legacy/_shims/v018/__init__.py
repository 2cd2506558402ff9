"""The folder that `install("0.18")` puts on `sys.path`."""
