"""The public corpora, as lists of texts."""

from pathlib import Path

import textfields as tf


def texts(data: Path, name: str) -> list[str]:
    match name:
        case "Multi30k English":
            return tf.read_lines(data / "multi30k/train.en")[:]
        case "Multi30k German":
            return tf.read_lines(data / "multi30k/train.de")[:]
        case "AG News":
            rows = tf.read_csv(data / "ag_news/test.csv", columns=["label", "title", "body"])
            return [f"{row['title']} {row['body']}" for row in rows]
        case "WikiText-2":
            lines = tf.read_lines([data / "wikitext2/valid.txt", data / "wikitext2/test.txt"])
            return [line for line in lines if line.strip()]
        case "Banking77":
            return tf.read_csv(data / "banking77/train.csv").column("text")[:]
        case "IMDB":
            return tf.read_jsonl(data / "imdb/reviews.jsonl.gz").column("text")[:]
    raise KeyError(name)
