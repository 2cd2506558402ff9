"""Multiple choice, from a `ListField` through transformers' models."""

import pytest
import torch
import transformers

import textfields as tf

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ROWS = [
    {"question": "Which one barks?", "choices": ["a dog", "the moon", "an old teapot"], "label": 0},
    {
        "question": "Where do fish live?",
        "choices": ["in trees", "on a bus", "in water"],
        "label": 2,
    },
    {"question": "What is cold, " * 9, "choices": ["fire", "ice in São Paulo", "tea"], "label": 1},
]


def make_schema(pairs):
    choices = (("question", "choices"), tf.ListField(pairs))
    return tf.Schema(choices=choices, label=tf.LabelField([0, 1, 2]))


@pytest.mark.hub
def test_a_pretrained_model_gets_what_its_own_tokenizer_and_collator_give():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForMultipleChoice.from_pretrained(MODEL).eval()
    features = [
        {**tokenizer([row["question"]] * 3, row["choices"], truncation=True, max_length=24)}
        | {"label": row["label"]}
        for row in ROWS
    ]
    expected = transformers.DataCollatorForMultipleChoice(tokenizer)(features)
    schema = make_schema(tf.SubwordField.from_pretrained(MODEL, pairs=True, max_length=24))
    batch = schema.collator(inputs="choices", labels="label")(ROWS)
    assert {k: v.tolist() for k, v in batch.items()} == {k: v.tolist() for k, v in expected.items()}
    assert batch["input_ids"].shape == (3, 3, 24)
    assert model(**batch).loss == model(**expected).loss


def test_train_with_a_trainer_and_serve_from_its_checkpoint(tmp_path):
    schema = make_schema(
        tf.SubwordField(vocab_size=60, model_type="bpe", pairs=True, bos_token="<s>")
    )
    schema.build_vocab(ROWS)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=60, num_hidden_layers=1, **sizes)
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=60, learning_rate=1e-2, report_to=[], use_cpu=True, disable_tqdm=True
    )
    transformers.Trainer(
        transformers.BertForMultipleChoice(config),
        arguments,
        train_dataset=schema.cache(ROWS),
        data_collator=schema.collator(inputs="choices", labels="label"),
        processing_class=schema,
    ).train()

    schema = tf.Schema.load(tmp_path / "checkpoint-60")
    model = transformers.BertForMultipleChoice.from_pretrained(tmp_path / "checkpoint-60")
    rows = [{"question": row["question"], "choices": row["choices"][::-1]} for row in ROWS]
    logits = model(**schema.collator(inputs="choices")(rows)).logits
    assert schema.decode(rows, "label", logits) == [2, 0, 1]
