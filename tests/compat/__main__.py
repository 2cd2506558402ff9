"""Usage: make compat ARGS="[PART] [pytest's arguments]". Without a part, all three run.

saved       Each release saves every kind of object. Today's code opens them, and saves the same.
signatures  No public name or argument is gone, and no default has changed.
tests       Each release's own tests pass on today's code.

`golden COMMIT FOLDER` has a release write the golden files for tests/formats.
"""

import subprocess
import sys
from pathlib import Path

from . import old_tests
from .releases import HERE, RELEASES, ROOT, Release, build_kernel, environment


def run_pytest(parts, arguments):
    files = [HERE / f"test_{part}.py" for part in parts]
    command = [sys.executable, "-m", "pytest", "-q", *files, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment(ROOT)).returncode


def main(arguments):
    if "--help" in arguments:
        return print(__doc__)
    if arguments[:1] == ["golden"]:
        commit, folder = arguments[1], Path(arguments[2]).resolve()
        folder.mkdir(parents=True)
        Release(commit).run("compat.saving", folder, "--golden")
        return 0
    parts = ["saved", "signatures", "tests"]
    if arguments and arguments[0] in parts:
        parts = [arguments.pop(0)]
    build_kernel(ROOT)
    statuses = []
    if quick := [part for part in parts if part != "tests"]:
        statuses.append(run_pytest(quick, arguments))
    if "tests" in parts:
        statuses += [old_tests.run(Release(commit), arguments) for commit in RELEASES]
    return max(map(abs, statuses))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
