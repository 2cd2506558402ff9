"""The jobs of the manual that use transformers, and data for them."""

import csv
import json
import re
import warnings
from pathlib import Path

from helpers import ROOT

PAGES = ["docs/transformers.md", "docs/language-models.md", "docs/training-again.md"]
TEXT = "".join((ROOT / page).read_text("utf-8") for page in PAGES)
FILLER = "It rained all day ."


def blocks(heading, language="py"):
    section = re.search(rf"^## {heading}\n(.*?)(?=^## |\Z)", TEXT, re.M | re.S)[1]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.M | re.S)


def run(code, names=(), **options):
    """Run a block with warnings as errors, and with `options` among its training arguments."""
    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "num_train_epochs": 2}

    def make_arguments(kind, folder, **given):
        return kind(folder, **given | quiet | options)

    names = dict(names, make_arguments=make_arguments)
    with warnings.catch_warnings(action="error"):
        exec(re.sub(r"(\w*TrainingArguments)\(", r"make_arguments(\1, ", code), names)
    return names


def write_data():
    with open("reviews.csv", "w", newline="") as file:
        rows = [("Yes", "Fine.", "pos"), ("No", "So dull.", "neg")]
        csv.writer(file).writerows([("title", "text", "label"), *rows * 15])
    for part, count in (("train", 12), ("valid", 5)):
        sentences = (f"{FILLER} " * (n % 3 * 15) + "in U.S. towns" for n in range(count))
        lines = ([f"{w} {'B-LOC' if w == 'U.S.' else 'O'}\n" for w in s.split()] for s in sentences)
        Path(f"{part}.conll").write_text("\n".join(map("".join, lines)))
        contexts = [f"{FILLER} " * (n % 3 * 50) + "Ada left." for n in range(count)]
        rows = [
            {"question": "Who?", "context": c, "answer": [len(c) - 9, len(c) - 6]} for c in contexts
        ]
        Path(f"{part}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        Path(f"{part}.en").write_text("A dog runs.\nTwo cats sleep on a mat.\n" * count)
        Path(f"{part}.de").write_text("Ein Hund rennt.\nZwei Katzen schlafen.\n" * count)
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello there"}]
    Path("chats.jsonl").write_text((json.dumps({"messages": messages}) + "\n") * 10)
