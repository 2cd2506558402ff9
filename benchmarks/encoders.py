"""Raw rows to flat batches, against transformers' tokenizer and collator. Needs transformers."""

import argparse
import json
import os
from pathlib import Path

import torch
import transformers as hf

import textfields as tf

from . import page
from .timing import OURS, Benchmark, compare

BERT, PEER = "google-bert/bert-base-cased", "transformers"


def in_batches(rows: list, collate):
    return lambda: (collate(rows[start : start + 32]) for start in range(0, len(rows), 32))


def as_lists(batches) -> list:
    return [{name: value.tolist() for name, value in batch.items()} for batch in batches]


def tags(data: Path) -> Benchmark:
    rows = list(tf.read_conll(data / "wnut17/wnut17train.conll"))
    field = tf.SubwordField.from_pretrained(BERT, pretokenize="whitespace", max_length=128)
    schema = tf.Schema(tokens=field, tags=tf.TagField(follows="tokens"))
    schema.build_vocab(rows)
    tag_ids = {tag: index for index, tag in enumerate(schema["tags"].classes)}
    tokenizer = hf.AutoTokenizer.from_pretrained(BERT)
    pad = hf.DataCollatorForTokenClassification(tokenizer)

    def theirs(batch):
        words = [row["tokens"] for row in batch]
        encoded = tokenizer(words, is_split_into_words=True, truncation=True, max_length=128)
        features = []
        for row, encoding in zip(batch, encoded.encodings, strict=True):
            word_ids = encoding.word_ids
            labels = [
                -100 if word in (None, before) else tag_ids[row["tags"][word]]
                for word, before in zip(word_ids, [None, *word_ids], strict=False)
            ]
            features.append({"input_ids": encoding.ids, "labels": labels})
        return pad(features)

    ours = schema.collator(inputs="tokens", labels="tags")
    setups = {OURS: in_batches(rows, ours), PEER: in_batches(rows, theirs)}
    return Benchmark("Tags on subwords, WNUT 2017", setups, as_lists)


def questions(data: Path, *, distinct: bool) -> Benchmark:
    articles = json.loads((data / "xquad/xquad.en.json").read_text("utf-8"))["data"]
    rows = [
        {"question": qa["question"], "context": paragraph["context"], "answer": qa["answers"]}
        for article in articles
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]
    if distinct:  # we encode a context only once for all its questions in a batch
        rows = [row | {"context": f"{row['context']} {n}"} for n, row in enumerate(rows)]
    field = tf.SubwordField.from_pretrained(BERT, pairs=True, max_length=128, overlap=32)
    schema = tf.Schema(text=(("question", "context"), field), answer=tf.SpanField(follows="text"))
    tokenizer = hf.AutoTokenizer.from_pretrained(BERT)
    pad = hf.DataCollatorWithPadding(tokenizer)

    def theirs(batch):
        texts = ([row[name] for row in batch] for name in ("question", "context"))
        encoded = tokenizer(
            *texts,
            truncation="only_second",
            max_length=128,
            stride=32,
            return_overflowing_tokens=True,
        )
        positions = []
        for window, row in enumerate(encoded.pop("overflow_to_sample_mapping")):
            answer = batch[row]["answer"][0]
            ends = answer["answer_start"], answer["answer_start"] + len(answer["text"]) - 1
            found = [encoded.char_to_token(window, end, 1) for end in ends]
            positions.append((0, 0) if None in found else found)
        encoded["start_positions"], encoded["end_positions"] = map(
            list, zip(*positions, strict=True)
        )
        return pad(encoded)

    ours = schema.collator(inputs="text", labels="answer", check=False)
    setups = {OURS: in_batches(rows, ours), PEER: in_batches(rows, theirs)}
    order = "every context different" if distinct else "in the file's order"
    return Benchmark(f"Question windows, XQuAD, {order}", setups, as_lists)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    data = parser.parse_args().data
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    lines = []
    for benchmark in (tags(data), *(questions(data, distinct=flag) for flag in (False, True))):
        results = compare(benchmark)
        ours, theirs = results[OURS][0], results[PEER][0]
        times = [f"{seconds * 1000:,.0f} ms" for seconds in (ours, theirs)]
        lines.append([benchmark.name, *times, f"**{theirs / ours:.1f}x**"])
    print(content := page.table(["Task", "textfields", PEER, "Speedup"], lines))
    page.write("encoders", content)
