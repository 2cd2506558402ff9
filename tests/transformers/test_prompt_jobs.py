"""Whole jobs with prompts, completions and preferences, on a tiny tokenizer and tiny models."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import chats
import datasets
import pytest
import torch
import transformers as hf
import trl
from chats import chat

import textfields as tf
from textfields import CompletionField, Prompt, Schema
from textfields.chat import ChatField

QWEN3 = (
    Path(importlib.util.find_spec("trl").origin).parent / "chat_templates/qwen3.jinja"
).read_text("utf-8")
SPEC = chats.tokenizer_spec(
    [*chats.SPECIALS, "<|im_start|>", "<|im_end|>"], ["<think>", "</think>"]
)
SIZE = len(SPEC["model"]["vocab"]) + len(SPEC["added_tokens"])
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
SUMS = [("1 + 1", "two"), ("3 + 3", "six"), ("5 + 5", "ten"), ("0 + 1", "one")]

SERVE = """
import json, sys
import textfields as tf
def serve(folder, name, rows):
    schema = tf.Schema.load(folder)
    if name == "query":
        return schema.process(rows, [name], return_tensors="np")[name].ids.tolist()
    return schema.process_prompts(rows, name, return_tensors="np").ids.tolist()
jobs = json.load(sys.stdin)
found = [serve(*job) for job in jobs[:2]]
assert "textfields.chat" not in sys.modules
import textfields.chat
print(json.dumps(found + [serve(*job) for job in jobs[2:]]))
"""


def write_tokenizer(folder, template=chats.TEMPLATE):
    folder.mkdir(exist_ok=True)
    return chats.write_model(folder, template, SPEC)


def read(folder, rows):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tf.read_jsonl(folder / "rows.jsonl")


def decoder():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=SIZE, num_hidden_layers=1, **sizes))


def fine_tune(folder, schema, rows, asked, is_packed=False):
    """Train, check what the saved folder answers to the rows `asked`, and give a job for `SERVE`."""
    (name,), model = schema, decoder()
    cache = schema.cache(read(folder, rows), folder / "cache")
    options = {"packed": True} if is_packed else {}
    options |= {"inputs": name, "labels": name, "model": model}
    args = hf.TrainingArguments(
        folder, max_steps=80, learning_rate=1e-2, report_to=[], use_cpu=True, disable_tqdm=True
    )
    data, collate = tf.pack(cache, 64) if is_packed else cache, schema.collator(**options)
    trainer = hf.Trainer(model, args, collate, data, cache, processing_class=schema)
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < 0.1

    saved = folder / "checkpoint-80"
    loaded, model = Schema.load(saved), hf.AutoModelForCausalLM.from_pretrained(saved)
    prompts = loaded.process_prompts(asked, name)
    ids = model.generate(prompts.ids, attention_mask=prompts.mask, max_new_tokens=8)
    answers = loaded[name].decode(ids[:, prompts.ids.shape[1] :])
    assert [answer.strip() for answer in answers] == [answer for _, answer in SUMS]
    return (str(saved), name, asked), schema.process_prompts(asked, name).ids.tolist()


def optimize(folder, schema, rows, model, compute_loss):
    optimizer, losses = torch.optim.Adam(tf.attach(model, schema).parameters(), 1e-2), []
    loader = tf.Loader(read(folder, rows), schema, batch_size=4, shuffle=True)
    for _ in range(25):
        for batch in loader:
            optimizer.zero_grad()
            losses.append(compute_loss(batch))
            losses[-1].backward()
            optimizer.step()
    assert losses[-1] < losses[0] / 2
    torch.save(model.state_dict(), folder / "model.pt")
    return str(folder / "model.pt")


def completion_job(folder):
    base = tf.SubwordField.from_pretrained(write_tokenizer(folder))
    schema = Schema(text=((Prompt("Q: {question}\nA:"), "answer"), CompletionField(base)))
    rows = [{"question": question, "answer": f" {answer}"} for question, answer in SUMS]
    return fine_tune(folder, schema, rows, [{"question": q} for q, _ in SUMS], is_packed=True)


def embedding_job(folder):
    e5 = tf.SubwordField.from_pretrained(write_tokenizer(folder))
    schema = Schema(
        query=(Prompt("query: {question}"), e5), passage=(Prompt("passage: {text}"), e5)
    )
    rows = [{"question": question, "text": text} for question, text in SUMS]
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    model = hf.BertModel(hf.BertConfig(vocab_size=SIZE, num_hidden_layers=1, **sizes))

    def embed(texts):
        return model(texts.ids, texts.mask).last_hidden_state.mean(1)

    def contrast(batch):
        scores = embed(batch["query"]) @ embed(batch["passage"]).T
        return torch.nn.functional.cross_entropy(scores, torch.arange(4))

    saved = optimize(folder, schema, rows, model, contrast)
    return (saved, "query", [{"question": "1 + 1"}]), e5.process(["query: 1 + 1"]).ids.tolist()


def messages_job(folder):
    schema = Schema(messages=ChatField.from_pretrained(write_tokenizer(folder)))
    rows = [{"messages": chat(*pair)} for pair in SUMS]
    return fine_tune(folder, schema, rows, [{"messages": chat(question)} for question, _ in SUMS])


def instruction_job(folder):
    field = ChatField.from_pretrained(write_tokenizer(folder))
    schema = Schema(chat=((Prompt("{instruction}\n\n{input}"), "output"), field))
    asked = [{"instruction": "Add", "input": question} for question, _ in SUMS]
    rows = [row | {"output": answer} for row, (_, answer) in zip(asked, SUMS, strict=True)]
    return fine_tune(folder, schema, rows, asked)


def preferences(field):
    return Schema(chosen=(("prompt", "chosen"), field), rejected=(("prompt", "rejected"), field))


def preference_job(folder):
    field, model = ChatField.from_pretrained(write_tokenizer(folder)), decoder()
    rows = [{"prompt": question, "chosen": answer, "rejected": "no"} for question, answer in SUMS]

    def score(turns):
        logits = model(turns.ids, turns.mask).logits[:, :-1].log_softmax(-1)
        return (logits.gather(2, turns.ids[:, 1:, None])[..., 0] * turns.loss_mask[:, 1:]).sum(1)

    def prefer(batch):
        return torch.nn.functional.softplus(
            score(batch["rejected"]) - score(batch["chosen"])
        ).mean()

    saved = optimize(folder, preferences(field), rows, model, prefer)
    return (saved, "chosen", [{"prompt": "1 + 1"}]), field.process_prompts(
        [chat("1 + 1")]
    ).ids.tolist()


def test_five_schemas_train_and_then_serve_in_a_new_process(tmp_path):
    jobs = (completion_job, embedding_job, messages_job, instruction_job, preference_job)
    requests, expected = zip(*(job(tmp_path / job.__name__) for job in jobs), strict=True)
    served = subprocess.run(
        [sys.executable, "-c", SERVE], input=json.dumps(requests), capture_output=True, text=True
    )
    assert served.returncode == 0, served.stderr
    assert json.loads(served.stdout) == list(expected)


def answer(text):
    return [{"role": "assistant", "content": text}]


def prepare_with_trl(folder, rows):
    """The ids that a DPOTrainer trains on, for each row."""
    options = trl.DPOConfig(folder, report_to=[], use_cpu=True, bf16=False, max_length=None)
    trainer = trl.DPOTrainer(
        decoder(),
        decoder(),
        args=options,
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=hf.PreTrainedTokenizerFast.from_pretrained(folder),
    )
    return list(trainer.train_dataset)


@pytest.mark.parametrize("template", [chats.TEMPLATE, QWEN3, None], ids=["plain", "qwen3", "base"])
def test_chosen_and_rejected_are_those_of_trl_and_stay_paired(template, tmp_path):
    folder = write_tokenizer(tmp_path, template)
    if template is None:
        field = CompletionField(tf.SubwordField.from_pretrained(folder))
        rows = [{"prompt": f"{q} =", "chosen": f" {a}", "rejected": " a" * 5} for q, a in SUMS]
    else:
        field = ChatField.from_pretrained(folder)
        rows = [
            {
                "prompt": chat(*["Hi", "<think>\nso\n</think>\n\nHello"] * n, question),
                "chosen": answer(f"<think>\nadd\n</think>\n\n{text}"),
                "rejected": answer("no " * (5 - n) + "idea"),
                "tools": json.dumps(TOOLS) if n % 2 and template is QWEN3 else None,
            }
            for n, (question, text) in enumerate(SUMS)
        ]
    schema, theirs = preferences(field), prepare_with_trl(folder, rows)
    seen = []
    for data in (rows, schema.cache(rows)):
        for batch in tf.Loader(data, schema, batch_size=3, shuffle=True, bucket=True):
            seen += batch.indices
            for name, output in batch.items():
                for index, ids, _, mask, loss_mask in zip(batch.indices, *output, strict=True):
                    prompt, completion = theirs[index]["prompt_ids"], theirs[index][f"{name}_ids"]
                    assert ids[mask].tolist() == prompt + completion
                    # TRL also learns the line end that a template puts after the turn.
                    assert ids[loss_mask].tolist() == completion[: -1 if template else None]
                    assert schema.process_prompts([rows[index]], name).ids.tolist() == [prompt]
    assert sorted(seen) == sorted([*range(4)] * 2)


def test_a_preference_that_the_template_splits_is_refused(tmp_path):
    schema = preferences(ChatField.from_pretrained(write_tokenizer(tmp_path, QWEN3)))
    thought = "<think>\nso\n</think>\n\nyes"
    row = {"prompt": chat("Hi"), "chosen": answer(thought), "rejected": answer("no")}
    longer = row | {"chosen": chat("", thought, "Sure?", thought)[1:]}
    with pytest.raises(tf.DataError, match=r"row 1, columns 'prompt', 'chosen': .* stay paired"):
        schema.cache([row, longer])
