"""ChatField's ids and loss mask against transformers' ids alone.

It needs transformers, and so runs alone: python -m benchmarks.chat DATA
"""

import argparse
import gzip
import importlib.metadata
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import transformers

from textfields.chat import ChatField

from . import page
from .timing import on_cores

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH_SIZE = 32


def read_conversations(data: Path) -> dict[str, list]:
    """Short and long conversations, made of real sentences and reviews."""
    english, german = (
        (data / f"multi30k/train.{language}").read_text("utf-8").split("\n")[:2000]
        for language in ("en", "de")
    )
    with gzip.open(data / "imdb/reviews.jsonl.gz") as file:
        reviews = [json.loads(line)["text"] for line in file][:500]
    return {
        "2 short messages": _in_turns(english, german, 1),
        "10 short messages": _in_turns(english, german, 5),
        "20 short messages": _in_turns(english, german, 10),
        "200 short messages": _in_turns(english, german, 100),
        "4 messages with long answers": _in_turns(english, reviews, 2),
    }


def _in_turns(questions: list[str], answers: list[str], turns: int) -> list:
    messages = [
        {"role": role, "content": text}
        for pair in zip(questions, answers, strict=False)
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    return [messages[i : i + 2 * turns] for i in range(0, len(messages), 2 * turns)]


def compare(ours: Callable, theirs: Callable, conversations: list, rounds: int) -> list[float]:
    """The least CPU time of each, over rounds in which they take turns."""
    batches = [conversations[i : i + BATCH_SIZE] for i in range(0, len(conversations), BATCH_SIZE)]
    for batch in batches:
        padded = ours(batch)
        if [
            ids[mask].tolist() for ids, mask in zip(padded.ids, padded.mask, strict=True)
        ] != theirs(batch):
            raise AssertionError("ChatField and transformers give other ids.")
    times = [[_seconds(job, batches) for job in (ours, theirs)] for _ in range(rounds)]
    return list(map(min, zip(*times, strict=True)))


def _seconds(job: Callable, batches: list) -> float:
    start = time.process_time()
    for batch in batches:
        job(batch)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", default=os.environ.get("TEXTFIELDS_TEST_DATA")
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--dry-run", action="store_true", help="print, and write nothing")
    parser.add_argument("--template", type=Path, help="another chat template; nothing is written")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("give the folder of corpora")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(MODEL)
    if arguments.template:
        tokenizer.chat_template = arguments.template.read_text("utf-8")
    field = ChatField.from_pretrained(MODEL, template=tokenizer.chat_template)

    def apply_template(batch: list) -> list:
        return tokenizer.apply_chat_template(batch, return_dict=False)

    rows = []
    with on_cores(1):
        for name, chats in read_conversations(arguments.data).items():
            ours, theirs = compare(field.process, apply_template, chats, arguments.rounds)
            times = [f"{seconds * 1000:,.0f} ms" for seconds in (ours, theirs)]
            rows.append([f"{len(chats):,} of {name}", *times, f"{ours / theirs:.2f}x"])
    header = ["Conversations", "`ChatField`", "`apply_chat_template`", "Our time over theirs"]
    names = ("transformers", "tokenizers", "jinja2")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    print(content := f"{page.table(header, rows)}\n\nMeasured with {versions}.")
    if not (arguments.dry_run or arguments.template):
        page.write("chat", content)


if __name__ == "__main__":
    main()
