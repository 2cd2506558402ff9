"""Runs the named programs in one process, to save start-up time, and prints their `result`s."""

import json
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).parent
    results = {name: runpy.run_path(str(folder / f"{name}.py"))["result"] for name in sys.argv[1:]}
    print(json.dumps(results, default=lambda tensor: [str(tensor.dtype), tensor.tolist()]))
