"""The released commits, and how to run code against one."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

RELEASES = ["3b0d274"]
HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent


def environment(*path):
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}


def build_kernel(folder):
    """Compile the C kernel beside its package, unless it is there."""
    if not any(folder.glob("textfields/**/*.so")):
        setup = "import setuptools; setuptools.setup()"
        command = [sys.executable, "-W", "ignore", "-c", setup, "-q", "build_ext", "--inplace"]
        subprocess.run(command, cwd=folder, check=True)
        assert any(folder.glob("textfields/**/*.so")), f"The kernel was not built in {folder}."


class Release(NamedTuple):
    commit: str

    def extract(self, folder):
        archive = subprocess.check_output(["git", "archive", self.commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(folder, filter="data")

    def install(self):
        """The folder that holds the release with its kernel. It is kept between runs."""
        folder = ROOT / "build" / "releases" / self.commit
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            partial = Path(tempfile.mkdtemp(dir=folder.parent))
            self.extract(partial)
            build_kernel(partial)
            partial.rename(folder)
        return folder

    def run(self, module, *arguments):
        """Run one of this package's modules with the release as `textfields`. Returns its output."""
        folder = self.install()
        # With -m, Python looks in the working directory first.
        command = [sys.executable, "-m", module, *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment(folder, HERE.parent))
