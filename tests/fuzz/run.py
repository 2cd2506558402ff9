"""Run the fuzzers, and fail if anything but an error of ours came out. See `make fuzz`.

Corpora, logs and findings are kept under --out, so a run goes on from the last one. To see a
finding again: python tests/fuzz/harness.py replay TARGET FILE
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import atheris
from harness import MEMORY_MB, ROOT, TARGETS

HARNESS = [sys.executable, str(Path(__file__).with_name("harness.py"))]
FAST = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # every input becomes a file
LIMITS = [f"-rss_limit_mb={MEMORY_MB}", f"-malloc_limit_mb={MEMORY_MB // 2}", "-timeout=20"]


def sanitized_kernel(folder):
    """Build the kernel with ASan and, if there is clang, coverage. Gives the environment for it."""
    clang = shutil.which("clang")
    compiler = [clang, "-fsanitize=fuzzer-no-link"] if clang else ["gcc"]
    print(f"kernel: ASan, {'with' if clang else 'without clang, and so without'} coverage of C")
    source, built = ROOT / "textfields/_arrays/csrc/module.c", folder / "_kernel.so"
    options = ["-fsanitize=address", "-O1", "-g", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    subprocess.run([*compiler, *options, "-c", source, "-o", folder / "kernel.o"], check=True)
    # Linked without a sanitizer's runtime, since atheris brings its own.
    subprocess.run(["gcc", "-shared", folder / "kernel.o", "-o", built], check=True)
    return {
        "FUZZ_KERNEL": str(built),
        "LD_PRELOAD": str(Path(atheris.path(), "asan_with_fuzzer.so")),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16",
        "PYTHONMALLOC": "malloc",
    }


def fuzz(target, seconds, out):
    """Give one target its time, starting it again after a crash. Tells whether all was well."""
    folder = out.resolve() / target
    corpus, findings, log = folder / "corpus", folder / "findings", folder / "log"
    for each in (corpus, findings):
        each.mkdir(parents=True, exist_ok=True)
    for old in findings.iterdir():  # tried again, so that only what is still wrong is reported
        old.unlink() if old.suffix == ".txt" else old.replace(corpus / old.name)
    subprocess.run([*HARNESS, "seed", target, corpus], check=True)
    more = sanitized_kernel(folder) if target == "kernel" else {}
    start, cpu, failures = time.monotonic(), 0.0, 0
    with open(log, "wb") as output, tempfile.TemporaryDirectory(dir=FAST) as scratch:
        while (left := int(start + seconds - time.monotonic())) > 0 and failures < 20:
            options = [f"-max_total_time={left}", f"-artifact_prefix={findings}/", "-max_len=8192"]
            options += ["-print_final_stats=1", "-report_slow_units=20", *LIMITS]
            options += ["-len_control=20", "-detect_leaks=0"]
            process = subprocess.Popen(
                [*HARNESS, "fuzz", target, findings, corpus, *options],
                env=os.environ | more | {"TMPDIR": scratch},
                stdout=output,
                stderr=output,
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            cpu, failures = cpu + usage.ru_utime + usage.ru_stime, failures + (status != 0)
            for fatal in findings.glob("*-*"):  # or it would end every start
                for name in (fatal.name, fatal.name.rpartition("-")[2]):
                    (corpus / name).unlink(missing_ok=True)
    runs = sum(map(int, re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes())))
    found = sorted(path for path in findings.iterdir() if path.suffix != ".txt")
    print(
        f"{target}: {runs:,} executions in {time.monotonic() - start:.0f} s ({cpu:.0f} s of CPU), "
        f"{len(found)} findings, {failures} early ends; see {log}",
        *found,
        sep="\n  ",
        flush=True,
    )
    return runs > 0 and not found and not failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=1, help="targets at a time")
    parser.add_argument("--out", type=Path, default=ROOT / "build/fuzz")
    given = parser.parse_args()
    if unknown := set(given.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(unknown)}")
    with ThreadPoolExecutor(given.jobs) as pool:
        passed = pool.map(lambda t: fuzz(t, given.seconds, given.out), given.targets or TARGETS)
        sys.exit(not all(list(passed)))
