"""Each public corpus goes through its reader and its natural fields without a warning."""

import json

import pytest

import textfields as tf

pytestmark = pytest.mark.filterwarnings("error")


def labelled():
    return tf.Schema(text=tf.Field("words"), label=tf.LabelField())


def tagged(words, tags):
    return tf.Schema(
        words=(words, tf.Field(tokenize=None)), tags=(tags, tf.TagField(follows="words"))
    )


def read_questions(data):
    articles = json.loads((data / "xquad/xquad.en.json").read_text("utf-8"))["data"]
    return [
        {"context": part["context"], "answer": (start, start + len(answer["text"]))}
        for article in articles
        for part in article["paragraphs"]
        for answer in (question["answers"][0] for question in part["qas"])
        for start in [answer["answer_start"]]
    ]


def read_conversations(data):
    chats = json.loads((data / "glaive/toolcall.json").read_text("utf-8"))
    return [{"turns": [turn["value"] for turn in chat["conversations"]]} for chat in chats]


CORPORA = {
    "banking77": lambda data: (
        tf.read_csv([data / "banking77/train.csv", data / "banking77/test.csv"]),
        tf.Schema(text=tf.Field("words"), category=tf.LabelField()),
    ),
    "goemotions": lambda data: (
        tf.read_csv(sorted(data.glob("goemotions/*.tsv")), columns=["text", "labels", "id"]),
        tf.Schema(text=tf.Field("words"), labels=tf.MultiLabelField(sep=",")),
    ),
    "ag_news": lambda data: (
        tf.read_csv(data / "ag_news/test.csv", columns=["label", "title", "text"]),
        labelled(),
    ),
    "imdb": lambda data: (tf.read_jsonl(data / "imdb/reviews.jsonl.gz"), labelled()),
    "multi30k": lambda data: (
        tf.read_parallel(
            de=[data / "multi30k/train.de", data / "multi30k/val.de.gz"],
            en=[data / "multi30k/train.en", data / "multi30k/val.en.gz"],
        ),
        tf.Schema(de=tf.Field("words"), en=tf.Field("words")),
    ),
    "wikitext2": lambda data: (tf.read_lines(sorted(data.glob("wikitext2/*.txt"))), tf.Field()),
    "ud_english_ewt": lambda data: (
        tf.read_conllu(sorted(data.glob("ud_english_ewt/*.conllu"))),
        tagged("form", "upos"),
    ),
    "wnut17": lambda data: (
        tf.read_conll(sorted(data.glob("wnut17/*.conll"))),
        tagged("tokens", "tags"),
    ),
    "xquad": lambda data: (
        read_questions(data),
        tf.Schema(
            context=tf.Field("words", bos_token="<s>"), answer=tf.SpanField(follows="context")
        ),
    ),
    "glaive": lambda data: (read_conversations(data), tf.Schema(turns=tf.ListField(tf.Field()))),
}


@pytest.mark.parametrize("name", CORPORA)
def test_a_corpus_is_encoded_without_a_word(data, name):
    rows, schema = CORPORA[name](data)
    schema.build_vocab(rows)
    batches = list(tf.Loader(rows, schema, batch_size=500))
    assert len(batches) == -(-len(rows) // 500) > 0


def test_published_vectors_are_read_without_a_word(data):
    field = tf.Field("words", lower=True)
    path = data / "vectors/glove.6B.50d.subset.txt"
    field.build_vocab(tf.read_lines(data / "multi30k/val.en"), vectors=path)
    assert field.vectors.coverage > 0.3
