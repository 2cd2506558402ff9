"""The folder that `install("0.6")` puts on `sys.path`."""
