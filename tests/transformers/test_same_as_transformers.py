"""Ids, windows, offsets, tags and batches equal those of transformers' tokenizers and collators."""

import functools
import json

import pytest
import torch
import transformers as hf

from textfields import (
    EntityField,
    LabelField,
    Schema,
    SpanField,
    SubwordField,
    TagField,
    read_conll,
    read_conllu,
    read_csv,
    read_parallel,
)

pytestmark = pytest.mark.hub

BERT = "google-bert/bert-base-cased"
each_kind = pytest.mark.parametrize(  # WordPiece, byte-level BPE, Unigram
    "name", [BERT, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
)
tokenizer_of = functools.cache(hf.AutoTokenizer.from_pretrained)
field_of = functools.cache(SubwordField.from_pretrained)


@pytest.fixture(scope="module")
def questions(data):
    articles = json.loads((data / "xquad/xquad.en.json").read_text("utf-8"))["data"]
    return [
        {"question": qa["question"], "context": paragraph["context"], "answer": qa["answers"]}
        for article in articles
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]


def windows_of(tokenizer, rows, max_length, stride):
    return tokenizer(
        [row["question"] for row in rows],
        [row["context"] for row in rows],
        truncation="only_second",
        max_length=max_length,
        stride=stride,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
        padding=True,
        return_tensors="pt",
    )


def without_spaces(text, start, end):
    start += len(text[start:end]) - len(text[start:end].lstrip())
    return [start, start + len(text[start:end].rstrip())]


def assert_same(ours, theirs):
    assert {k: v.tolist() for k, v in ours.items()} == {k: v.tolist() for k, v in theirs.items()}


@each_kind
def test_windows_offsets_and_answer_positions(name, questions):
    field, questions = field_of(name).replace(pairs=True, max_length=96, overlap=24), questions[::3]
    schema = Schema(text=(("question", "context"), field), answer=SpanField("text"))
    batch = schema.collator(inputs="text", labels="answer", check=False)(questions)
    theirs = windows_of(tokenizer_of(name), questions, 96, 24)
    assert batch.indices == theirs.pop("overflow_to_sample_mapping").tolist()
    offsets, ours = theirs.pop("offset_mapping").tolist(), schema["text"]
    found = ours.alignment([(row["question"], row["context"]) for row in questions])
    positions = []
    for window, row in enumerate(map(questions.__getitem__, batch.indices)):
        inside = [segment == 1 for segment in theirs.sequence_ids(window)]
        spans = [
            without_spaces(row["context"], *span) if is_inside else [0, 0]
            for span, is_inside in zip(offsets[window], inside, strict=True)
        ]
        assert found.offsets[window].tolist() == spans
        words = zip(theirs.word_ids(window), inside, strict=True)
        assert found.word_ids[window].tolist() == [w if is_inside else -1 for w, is_inside in words]
        start = row["answer"][0]["answer_start"]
        end = start + len(row["answer"][0]["text"])
        first = [i for i, (a, b) in enumerate(spans) if a <= start < b]
        last = [i for i, (a, b) in enumerate(spans) if a < end <= b]
        positions.append((first[0], last[-1]) if first and last else (0, 0))
    starts, ends = torch.tensor(positions).T
    assert_same(batch, {**theirs, "start_positions": starts, "end_positions": ends})


@each_kind
@pytest.mark.parametrize("corpus", ["wnut17", "ud_english_ewt"])
def test_tags_on_subwords(name, corpus, data):
    if corpus == "wnut17":
        rows = [(r["tokens"], r["tags"]) for r in read_conll(data / corpus / "emerging.dev.conll")]
    else:
        rows = [(r["form"], r["upos"]) for r in read_conllu(data / corpus / "en_ewt-ud-dev.conllu")]
    field = field_of(name).replace(pretokenize="whitespace", max_length=32, overlap=8)
    schema = Schema(tokens=field, tags=TagField("tokens"))
    schema.build_vocab(rows)
    tokenizer, features = tokenizer_of(name), []
    options = {"max_length": 32, "stride": 8, "truncation": True, "return_overflowing_tokens": True}
    for words, tags in rows:
        text = " ".join(words)  # running text, as the model was pretrained on
        whole, tag_ids = tokenizer(text, return_offsets_mapping=True), []
        seen = set()
        for _, end in whole["offset_mapping"][1:-1]:
            word = text[:end].count(" ")
            tag_ids.append(-100 if word in seen else schema["tags"].classes.index(tags[word]))
            seen.add(word)
        for window, ids in enumerate(tokenizer(text, **options)["input_ids"]):
            labels = [-100, *tag_ids[22 * window :][: len(ids) - 2], -100]
            features.append({"input_ids": ids, "labels": labels})
    theirs = hf.DataCollatorForTokenClassification(tokenizer)(features)
    assert_same(schema.collator(inputs="tokens", labels="tags", check=False)(rows), theirs)


@each_kind
def test_padding_and_labels(name, data):
    rows, tokenizer = read_csv(data / "banking77/test.csv")[:200], tokenizer_of(name)
    schema = Schema(text=field_of(name).replace(max_length=24), category=LabelField())
    schema.build_vocab(rows)
    features = [
        tokenizer(row["text"], truncation=True, max_length=24, return_token_type_ids=False)
        | {"label": schema["category"].classes.index(row["category"])}
        for row in rows
    ]
    theirs = hf.DataCollatorWithPadding(tokenizer)(features)
    assert_same(schema.collator(inputs="text", labels="category")(rows), theirs)
    features = [{"input_ids": feature["input_ids"]} for feature in features]
    theirs = hf.DataCollatorForLanguageModeling(tokenizer, mlm=False)(features)
    assert_same(schema.collator(inputs="text", labels="text")(rows), theirs)


@each_kind
def test_another_text_as_labels(name, data):
    rows = read_parallel(src=data / "multi30k/val.en", trg=data / "multi30k/val.de")[:200]
    tokenizer, schema = tokenizer_of(name), Schema(src=field_of(name), trg=field_of(name))
    features = [
        tokenizer(r["src"], text_target=r["trg"], return_token_type_ids=False) for r in rows
    ]
    theirs = hf.DataCollatorForSeq2Seq(tokenizer)(features)
    assert_same(schema.collator(inputs="src", labels="trg")(rows), theirs)


@each_kind
def test_allowed_special_tokens_and_masking(name):
    tokenizer = tokenizer_of(name)
    field, text = field_of(name).replace(allow_special="all"), f"Paris is {tokenizer.mask_token}."
    assert field.numericalize(text).tolist() == tokenizer(text)["input_ids"]
    collate = Schema(text=field).collator(inputs="text", labels="text", mask_probability=1)
    ids = collate([{"text": "one two three"}] * 500)["input_ids"]
    assert (ids[:, 1:-1] == tokenizer.mask_token_id).float().mean() == pytest.approx(0.8, abs=0.04)
    assert set(ids[:, 0].tolist()) == {tokenizer.cls_token_id}


def test_pairs_with_whisper():
    theirs = tokenizer_of("openai/whisper-tiny").backend_tokenizer.from_pretrained(
        "openai/whisper-tiny"
    )
    ours = field_of("openai/whisper-tiny", pairs=True)
    assert ours.numericalize(("one", "two")).tolist() == theirs.encode("one", "two").ids


@torch.inference_mode()
@pytest.mark.parametrize(("max_length", "stride"), [(128, 32), (12, 4)])
def test_entities_of_a_real_model(max_length, stride, data):
    model = hf.AutoModelForTokenClassification.from_pretrained("dslim/bert-base-NER")
    texts = [" ".join(row["tokens"]) for row in read_conll(data / "wnut17/emerging.dev.conll")[:24]]
    texts.append("Ada Lovelace moved to São Paulo, and works for the United Nations.")
    field = field_of(BERT).replace(max_length=max_length, overlap=stride)
    schema = Schema(text=field, tags=EntityField("text", model.config.label2id))
    rows = [{"text": text} for text in texts]
    ours = schema.decode(rows, "tags", model(**schema.collator(inputs="text")(rows)).logits)

    tokenizer, expected = tokenizer_of(BERT), []
    options = {"max_length": max_length, "stride": stride, "truncation": True, "padding": True}
    for text in texts:
        whole = tokenizer(text)
        inputs = tokenizer(text, return_overflowing_tokens=True, return_tensors="pt", **options)
        ids = model(inputs["input_ids"], inputs["attention_mask"]).logits.argmax(-1).tolist()
        best = {}
        for window, encoding in enumerate(inputs.encodings):
            last = sum(encoding.attention_mask) - 2
            for place in range(1, last + 1):
                word, context = encoding.word_ids[place], min(place - 1, last - place)
                is_first = encoding.offsets[place][0] == whole.word_to_chars(word).start
                if is_first and context > best.get(word, (-1,))[0]:
                    best[word] = context, model.config.id2label[ids[window][place]]
        spans, before = [], "O"
        for word, (_, tag) in sorted(best.items()):
            start, end = whole.word_to_chars(word)
            if tag.startswith("I-") and tag[2:] == before[2:]:
                spans[-1] = (spans[-1][0], end, tag[2:])
            elif tag != "O":
                spans.append((start, end, tag[2:]))
            before = tag
        expected.append(spans)
    assert [[span[:3] for span in spans] for spans in ours] == expected
    assert {"São Paulo", "United Nations"} <= {span.text for span in ours[-1]}


@torch.inference_mode()
@pytest.mark.parametrize(("max_length", "stride"), [(384, 128), (64, 16)])
def test_answers_of_a_real_model(max_length, stride, questions):
    name, rows = "distilbert/distilbert-base-cased-distilled-squad", questions[::40]
    model = hf.AutoModelForQuestionAnswering.from_pretrained(name)
    field = field_of(name).replace(pairs=True, max_length=max_length, overlap=stride)
    schema = Schema(text=(("question", "context"), field), answer=SpanField("text"))
    out = model(**schema.collator(inputs="text")(rows))
    ours = schema.decode(rows, "answer", (out.start_logits, out.end_logits))

    inputs, best = windows_of(tokenizer_of(name), rows, max_length, stride), {}
    out = model(inputs["input_ids"], inputs["attention_mask"])
    for window, row in enumerate(inputs["overflow_to_sample_mapping"].tolist()):
        inside = [place for place, part in enumerate(inputs.sequence_ids(window)) if part == 1]
        starts, ends = out.start_logits[window].tolist(), out.end_logits[window].tolist()
        offsets = inputs["offset_mapping"][window].tolist()
        for first in inside:
            for last in range(first, min(first + 30, inside[-1] + 1)):
                found = starts[first] + ends[last], offsets[first][0], offsets[last][1]
                best[row] = max(best.get(row, found), found)
    assert [span[:2] for span in ours] == [best[row][1:] for row in range(len(rows))]
    right = sum(span.text == row["answer"][0]["text"] for span, row in zip(ours, rows, strict=True))
    assert right >= len(rows) // (2 if max_length == 384 else 4)  # small windows cost accuracy
