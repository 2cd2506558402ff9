"""Writes torchtext_018.json: what the programs for 0.18 give under the real torchtext 0.18.

    pip install torch==2.3.0 torchtext==0.18.0 torchdata==0.8.0 portalocker "numpy<2"
    python tests/legacy/record_torchtext_018.py

torchtext downloads the small corpora from a loopback server, and lays them out itself.
"""

import json
import tempfile
from pathlib import Path

from small_corpora import HERE, make_archives, run_python, serve

PROGRAMS = ["corpora_018", "ag_news_classifier", "multi30k_translator"]
RECORDING = HERE / "torchtext_018.json"

# Points every corpus at the server, with the checksums of its files, then runs the programs.
USE_MIRROR = """
import hashlib, importlib, runpy, sys, urllib.request
mirror, *sys.argv = sys.argv[1:]
for name in "ag_news imdb multi30k penntreebank udpos wikitext103 wikitext2".split():
    module = importlib.import_module(f"torchtext.datasets.{name}")
    def move(url):
        return f"{mirror}/{url.rpartition('/')[2]}"
    def digest(url):
        content = urllib.request.urlopen(url).read()
        return hashlib.new("sha256" if name == "multi30k" else "md5", content).hexdigest()
    if isinstance(module.URL, str):
        module.URL = move(module.URL)
        module.MD5 = digest(module.URL)
    else:
        for split in module.URL:
            module.URL[split] = move(module.URL[split])
            module.MD5[split] = digest(module.URL[split])
sys.path.insert(0, sys.argv[0].removesuffix("run_all.py"))
runpy.run_path(sys.argv[0], run_name="__main__")
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, serve(make_archives()) as server:
        script, root = HERE / "programs/run_all.py", Path(name, "text")
        results = run_python("-c", USE_MIRROR, server.url, script, *PROGRAMS, folder=name)
        files = [path for path in root.glob("datasets/**/*") if path.is_file()]
        results["layout"] = {  # what torchtext unpacked, and under which names
            path.relative_to(root).as_posix(): path.read_text("utf-8")
            for path in sorted(files)
            if path.suffix not in (".gz", ".zip", ".promise", ".lock", ".torchdata_list")
        }
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in results.items()]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")
