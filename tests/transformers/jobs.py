"""The jobs of docs/transformers.md, and data for them."""

import csv
import functools
import json
import re
from pathlib import Path

from helpers import ROOT

PAGE = (ROOT / "docs/transformers.md").read_text("utf-8")
FILLER = "It rained all day ."


def blocks(heading):
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S)[1]
    return re.findall(r"^```py\n(.*?)^```", section, re.M | re.S)


SHARED = blocks("Pretrained models with transformers")[0]


def run(code, **options):
    names = {}
    exec(SHARED[: SHARED.index("name = ")], names)
    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "num_train_epochs": 2}
    for kind in ("TrainingArguments", "Seq2SeqTrainingArguments"):
        names[kind] = functools.partial(_make_arguments, names[kind], quiet | options)
    exec(SHARED[SHARED.index("name = ") :] + code, names)
    return names


def _make_arguments(kind, overrides, folder, **options):
    return kind(folder, **options | overrides)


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
