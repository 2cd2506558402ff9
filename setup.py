"""The one build setting that depends on the interpreter. The others are in pyproject.toml."""

import sysconfig

from setuptools import setup

# A free-threaded Python has no stable ABI, and setuptools refuses to tag a wheel with one there.
is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
setup(options={} if is_free_threaded else {"bdist_wheel": {"py_limited_api": "cp311"}})
