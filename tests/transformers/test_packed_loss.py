"""Packed rows train a transformers model as the same documents padded do."""

import json

import pytest
import torch
import transformers
from helpers import ROOT, python
from jobs import blocks, run

import textfields as tf
from textfields.chat import ChatField

pytestmark = pytest.mark.hub

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = [
    "The harbour froze in January, and the boats stayed where they were.",
    "Yes.",
    "def add(a, b):\n    return a + b",
    "Né à São Paulo, il a grandi à Lyon.",
    "Seven, eight, nine.",
    "It rained.",
]


def converse(*texts):
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


CHATS = [converse(*TEXTS[:2]), converse(*TEXTS[2:]), converse("Hi", "Hello!"), converse("2+2", "4")]


@pytest.fixture(scope="module")
def text():
    return tf.SubwordField.from_pretrained(GPT2, eos_token="<|endoftext|>")


@pytest.fixture(scope="module")
def chat():
    return ChatField.from_pretrained(SMOL)


@pytest.fixture(scope="module")
def gpt2():
    return transformers.AutoModelForCausalLM.from_pretrained(GPT2).eval()


def make_llama(vocab_size=50257, spread=0.5, **options):
    """Large weights make it depend strongly on what each token attends to."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=spread,
        **options,
    )
    return transformers.LlamaForCausalLM(config).eval()


def prepare(field, values, length, model):
    schema, rows = tf.Schema(x=field), [{"x": value} for value in values]
    cache = schema.cache(rows)
    packed = tf.pack(cache, length)
    assert 1 < len(packed) < len(cache) and cache.lengths.max() <= length
    return schema, cache, packed, schema.collator(inputs="x", labels="x", model=model, packed=True)


@torch.no_grad()
def check_loss(model, field, values, length):
    _, cache, packed, collate = prepare(field, values, length, model)
    padded, batch = model(**collate(cache)).loss.item(), collate(packed)
    assert model(**batch).loss.item() == pytest.approx(padded, abs=2e-5)
    mistake = {"attention_mask": torch.ones_like(batch["input_ids"])}  # attends across documents
    assert model(**batch, **mistake).loss.item() != pytest.approx(padded, abs=1e-3)


def test_gpt2_has_the_padded_loss(gpt2, text):
    check_loss(gpt2, text, TEXTS, 24)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_llama_has_the_padded_loss(text, chat, attention):
    model = make_llama(attn_implementation=attention)
    check_loss(model, text, TEXTS, 24)
    check_loss(model, chat, CHATS, 100)


def test_gpt2_has_the_padded_loss_on_chats(gpt2):
    template = (
        "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}assistant:\n{% endif %}"
    )
    field = ChatField.from_pretrained(GPT2, template=template, eos_token="<|endoftext|>")
    check_loss(gpt2, field, [CHATS[0], *CHATS[2:]], 30)


@torch.no_grad()
def test_each_piece_of_a_cut_document_stands_alone(text):
    schema, model = tf.Schema(x=text), make_llama()
    for keep_whole in (True, False):
        packed = tf.pack(schema.cache(TEXTS), 8, keep_whole=keep_whole)
        rows, logits = (
            schema.process(packed)["x"],
            model(**schema.collator(inputs="x", model=model, packed=True)(packed)).logits,
        )
        for ids, documents, row_logits in zip(rows.ids, rows.document_ids, logits, strict=True):
            for own in (documents == number for number in documents[documents >= 0].unique()):
                assert torch.allclose(model(ids[own][None]).logits[0], row_logits[own], atol=1e-3)


def run_trainer(model, schema, data, collate, folder, train=True):
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=1,
        per_device_train_batch_size=8,
        optim="sgd",
        learning_rate=0.1,
        max_grad_norm=0,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model, arguments, train_dataset=data, data_collator=collate, processing_class=schema
    )
    loss = trainer.train().training_loss if train else 0
    return loss, trainer.evaluate(data)["eval_loss"]


@pytest.mark.parametrize(("kind", "values", "length"), [("text", TEXTS, 24), ("chat", CHATS, 100)])
def test_a_trainer_takes_the_same_step(kind, values, length, request, tmp_path):
    schema, cache, packed, collate = prepare(
        request.getfixturevalue(kind), values, length, make_llama()
    )
    padded = run_trainer(make_llama(), schema, cache, collate, tmp_path)
    assert padded[1] < padded[0] - 0.01
    losses = run_trainer(make_llama(), schema, packed, collate, tmp_path)
    assert losses == pytest.approx(padded, abs=1e-4)


@torch.no_grad()
def test_a_trainer_gives_gpt2_the_padded_loss(gpt2, text, tmp_path):
    schema, cache, packed, collate = prepare(text, TEXTS, 24, gpt2)
    _, loss = run_trainer(gpt2, schema, packed, collate, tmp_path, train=False)
    # Not the Trainer's own figure for padded rows: for GPT-2, it divides by their first tokens too.
    assert loss == pytest.approx(gpt2(**collate(cache)).loss.item(), abs=2e-5)


def test_the_manuals_packing_program_runs_as_written(text, tmp_path, monkeypatch):
    pyarrow = pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    for name, texts in (("web", TEXTS * 25), ("code", TEXTS[2:3] * 9)):
        with pyarrow.output_stream(f"{name}.jsonl.gz") as file:
            file.write("\n".join(json.dumps({"text": text}) for text in texts).encode())
    model = make_llama()
    run(blocks("Packing")[0], {"model": model})  # of docs/language-models.md
    assert model.lm_head.weight.grad.abs().sum() > 0


@pytest.mark.filterwarnings("error")
def test_the_example_learns_packed_chats_and_answers_in_a_new_process(chat, tmp_path, monkeypatch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    tokenizer.chat_template = (  # without the long default system message
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    tokenizer.save_pretrained(tmp_path / "base")
    make_llama(len(tokenizer), 0.02, eos_token_id=2).save_pretrained(tmp_path / "base")
    answers = {"sky": "blue", "grass in spring": "green"}
    lines = [json.dumps({"messages": converse(*pair)}) for pair in answers.items()]
    (tmp_path / "chats.jsonl").write_text("\n".join(lines * 10))

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "checkpoints_example")
    options = "--data chats.jsonl --model base --length 30 --epochs 10 --learning-rate 0.02"
    monkeypatch.setattr("sys.argv", ["assistant.py", "train", *options.split(), "--batch-size=1"])
    __import__("assistant").main()
    program = ROOT / "checkpoints_example/assistant.py"
    printed = python(
        program, "answer", "--checkpoint", "checkpoint", *answers, PYTHONWARNINGS="error"
    )
    assert printed.splitlines() == list(answers.values())
