"""A folder for each release, with a module named `torchtext`. `install` puts one on `sys.path`.

Spawned workers inherit `sys.path`, so their `import torchtext` finds the same module.
"""
