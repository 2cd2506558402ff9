"""One field shared among a server's threads."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import plain

import textfields as tf

FIELDS = {
    "words": lambda: tf.Field("words", lower=True, eos_token="</s>", max_length=20),
    "basic_english": lambda: tf.Field("basic_english"),
    "regex": lambda: tf.Field(tf.Step("regex", pattern=r"\w+")),
    "subwords": lambda: tf.SubwordField(vocab_size=320),
    "bag": lambda: tf.BagField("words"),
}


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("kind", FIELDS)
def test_threads_share_a_field_from_its_first_use(kind, tmp_path, eager_switching):
    texts = [f"Word{n % 37} {chr(0x100 + 83 * n)}, É{n} " * (1 + n % 9) for n in range(320)]
    field, path = FIELDS[kind](), tmp_path / "field.safetensors"
    field.build_vocab(texts[::2])
    field.save(path)
    shares, start = [texts[n::8] for n in range(8)], threading.Barrier(8)

    def serve(field, texts):
        batch = field.process(texts, return_tensors="np")
        if kind == "bag":
            return plain(batch)
        singly = [(field.tokenize(text), field.numericalize(text)) for text in texts]
        return plain([batch, singly, field.decode(batch.ids)])

    def together(field, texts):
        start.wait()
        return serve(field, texts)

    with ThreadPoolExecutor(8) as pool:
        rounds = [list(pool.map(together, [tf.Field.load(path)] * 8, shares)) for _ in range(10)]
    assert rounds == [[serve(field, share) for share in shares]] * 10
