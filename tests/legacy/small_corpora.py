"""Small generated corpora, packed as the real ones are, and a way to run programs on them."""

import contextlib
import csv
import http.server
import io
import json
import os
import random
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
OFFLINE = HERE / "offline"

# Where each release keeps each download, under its root.
FOLDERS_06 = {
    "imdb": ["aclImdb_v1.tar.gz"],
    "sst": ["trainDevTestTrees_PTB.zip"],
    "trec": ["train_5500.label", "TREC_10.label"],
    "": ["ag_news_csv.tar.gz"],
    "multi30k": ["training.tar.gz", "validation.tar.gz", "mmt_task1_test2016.tar.gz"],
    "wikitext-2": ["wikitext-2-v1.zip"],
    "wikitext-103": ["wikitext-103-v1.zip"],
    "penn-treebank": ["ptb.train.txt", "ptb.valid.txt", "ptb.test.txt"],
    "udpos": ["en-ud-v2.zip"],
}
FOLDERS_018 = {
    "datasets/IMDB": FOLDERS_06["imdb"],
    "datasets/AG_NEWS": ["train.csv", "test.csv"],
    "datasets/Multi30k": ["training.tar.gz", "validation.tar.gz", "mmt16_task1_test.tar.gz"],
    "datasets/WikiText2": FOLDERS_06["wikitext-2"],
    "datasets/WikiText103": FOLDERS_06["wikitext-103"],
    "datasets/PennTreebank": FOLDERS_06["penn-treebank"],
    "datasets/UDPOS": FOLDERS_06["udpos"],
}


def make_tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def make_zip(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def make_archives():
    """The content of every download, by its file name."""
    draw = random.Random(0).random  # the one method whose results never change

    def pick(items, most=1):
        return [items[int(draw() * len(items))] for _ in range(1 + int(draw() * most))]

    def lines(count, make):
        return "".join(make() + "\n" for _ in range(count))

    filler = ["The", "film", "was", "so", "it's", "plot,", "<br />", '"cast"', "café\x85", "(very)"]
    moods = {"neg": ["dull", "Awful"], "pos": ["Fine", "great"]}
    reviews = {"aclImdb/README": "Read me.", "aclImdb/train/urls_pos.txt": "none\n"}
    for split, count in {"test": 6, "train": 16}.items():
        for label, words in moods.items():
            for n in range(count):
                text = " ".join(pick(filler, 6) + pick(words))
                reviews[f"aclImdb/{split}/{label}/{n * 7 % 17}_{n % 4}.txt"] = text
    reviews["aclImdb/train/unsup/0_0.txt"] = "Not labeled"
    files = {"aclImdb_v1.tar.gz": make_tar(reviews)}

    def tree(depth=3):
        inside = f"{tree(depth - 1)} {tree(depth - 1)}" if depth and draw() < 0.7 else None
        return f"({pick('01234')[0]} {inside or pick(['It', 'is', '-LRB-'])[0]})"

    trees = {f"trees/{name}.txt": lines(6, tree) for name in ("train", "dev", "test")}
    files["trainDevTestTrees_PTB.zip"] = make_zip(trees)
    kinds = ["NUM:date When", "NUM:count How many", "LOC:city Which sister\xf0city"]
    for name in ("train_5500.label", "TREC_10.label"):
        text = lines(9, lambda: " ".join([*pick(kinds), *pick(filler[:5], 3), "?"]))
        files[name] = text.encode("latin-1")

    topics = ["Peace talks", "Cup final", "Oil, prices", 'A "chip"\\news']
    for name, count in {"train.csv": 32, "test.csv": 8}.items():
        rows = [(n % 4 + 1, topics[n % 4], " ".join(pick(filler, 5))) for n in range(count)]
        csv.writer(table := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(
            rows
        )
        files[name] = table.getvalue().encode()
    news = {f"ag_news_csv/{name}": files[name].decode() for name in ("train.csv", "test.csv")}
    files["ag_news_csv.tar.gz"] = make_tar(news)

    numbers = {"Eins": "one", "zwei": "two", "drei": "Three", "fünf": "five"}
    for name, stem, count in [
        ("training", "train", 40),
        ("validation", "val", 9),
        ("mmt_task1_test2016", "test2016", 7),
        ("mmt16_task1_test", "test", 7),
    ]:
        rows = [pick(list(numbers), 5) for _ in range(count)]
        end = "\n" * (stem != "test")  # a blank last line
        german = "".join(" ".join(row) + " . \n" for row in rows) + end
        english = "".join(" ".join(map(numbers.get, row)) + ".\n" for row in rows) + end
        files[f"{name}.tar.gz"] = make_tar({f"{stem}.de": german, f"{stem}.en": english})

    def sentence():
        slots = [["The", "a"], ["cat", "Dog", "<unk>"], ["sees", "hears"], ["me", "you"]]
        return " " + " ".join(pick(slot)[0] for slot in slots) + " "

    sizes = {"train": 30, "valid": 8, "test": 7}
    for corpus in ("wikitext-2", "wikitext-103"):
        texts = {split: f" \n = {split} = \n \n{lines(n, sentence)}" for split, n in sizes.items()}
        named = {f"{corpus}/wiki.{split}.tokens": text for split, text in texts.items()}
        files[f"{corpus}-v1.zip"] = make_zip({f"{corpus}/": ""} | named)
    files |= {f"ptb.{split}.txt": lines(n, sentence).encode() for split, n in sizes.items()}

    words = ["The\tDET\tDT", "dog\tNOUN\tNN", "Dogs\tNOUN\tNNS", "ran\tVERB\tVBD", "#\tSYM\tNN"]
    tagged = {
        f"en-ud-v2/en-ud-tag.v2.{split}.txt": lines(n, lambda: "\n".join(pick(words, 6)) + "\n")
        for split, n in {"train": 24, "dev": 7, "test": 6}.items()
    }
    return files | {"en-ud-v2.zip": make_zip(tagged)}


def place_archives(root, folders):
    """Put the downloads where a release would have left them, still packed."""
    files = make_archives()
    for folder, names in folders.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            (root / folder / name).write_bytes(files[name])


@contextlib.contextmanager
def serve(files):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(name := self.path[1:].partition("?")[0])
            self.send_response(200 if name in files else 404)
            self.send_header("Content-Length", str(len(files.get(name, b"")) + server.shortfall))
            self.end_headers()
            self.wfile.write(files.get(name, b""))

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", files
        server.requests, server.shortfall = [], 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def run_python(*args, folder):
    """Run Python in `folder`, cut off from all hosts but loopback, and parse the JSON it prints."""
    env = os.environ | {"TORCH_HOME": str(folder), "OMP_NUM_THREADS": "1"}
    env["PYTHONPATH"] = os.pathsep.join([str(OFFLINE), str(HERE.parent.parent)])
    done = subprocess.run(
        [sys.executable, *args], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
