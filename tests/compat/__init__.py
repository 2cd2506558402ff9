"""Checks today's code against every release. `python -m compat --help` lists the parts."""
