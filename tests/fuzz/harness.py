"""One process of one target: harness.py seed|fuzz|replay TARGET PATH [libFuzzer's arguments]

A target is a module fuzz_NAME with `seeds(folder)`, which yields valid inputs, and
`run(data, folder)`, which may raise our errors and nothing else.
"""

import hashlib
import importlib
import importlib.util
import os
import random
import resource
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ("saved", "cached", "readers", "vectors", "convert", "kernel")
MEMORY_MB = 2048


def load(target, *, with_torch):
    """Import a target, and this checkout's textfields."""
    sys.path.insert(0, str(ROOT))
    sys.modules.update(dict.fromkeys(["spacy", "sacremoses", *([] if with_torch else ["torch"])]))
    if built := os.environ.get("FUZZ_KERNEL"):
        spec = importlib.util.spec_from_file_location("textfields._arrays._kernel", built)
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    module = importlib.import_module(f"fuzz_{target}")
    warnings.simplefilter("ignore")
    return module


def cap_memory():
    """libFuzzer sees allocations only under ASan. Elsewhere this makes a huge one a MemoryError."""
    if "FUZZ_KERNEL" not in os.environ:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_MB << 20, MEMORY_MB << 20))


def attempt(module, data, folder):
    from inputs import only_our_errors

    with only_our_errors():
        module.run(data, folder)


def record(error, data, findings):
    """Keep the shortest input for each kind of error at each place in our code."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if frame.filename.startswith(str(ROOT / "textfields"))]
    place = (ours or frames)[-1]
    path = findings / f"{type(error).__name__}_{Path(place.filename).stem}_{place.name}"
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)
        text = "".join(traceback.format_exception(error))
        path.with_suffix(".txt").write_text(text, errors="backslashreplace")


def fuzz(target, findings, arguments, folder):
    with atheris.instrument_imports(include=["textfields"], enable_loader_override=False):
        module = load(target, with_torch=target == "saved")

    def one(data):
        try:
            attempt(module, data, folder)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            record(error, data, findings)

    def mutate(data, most, seed):
        """Where an input is a list of edits, new ones find more than mutations alone do."""
        return random.Random(seed).randbytes(40) if seed % 3 else atheris.Mutate(data, most)

    more = {"custom_mutator": mutate} if target in ("saved", "cached") else {}
    atheris.Setup([sys.argv[0], *arguments], one, **more)
    cap_memory()
    atheris.Fuzz()


def main(action, target, path, *arguments):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(TEXTFIELDS_CACHE=name, OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
        if action == "fuzz":
            fuzz(target, Path(path), arguments, folder)
        elif action == "seed":
            module = load(target, with_torch=target in ("saved", "convert"))
            for seed in module.seeds(folder):
                module.run(seed, folder)  # a seed that is refused would lead nowhere
                Path(path, hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        else:
            module = load(target, with_torch=target == "saved")
            cap_memory()
            attempt(module, Path(path).read_bytes(), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
