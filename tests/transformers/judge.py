"""Serve saved folders with transformers alone. It reads cases.json, and prints what each gives."""

import json
import sys
from pathlib import Path

sys.modules["textfields"] = None  # so that it cannot be imported

import transformers as hf  # noqa: E402


def classify(folder, tokenizer, values):
    texts = [{"text": v[0], "text_pair": v[1]} if isinstance(v, list) else v for v in values]
    found = hf.pipeline("text-classification", folder)(texts, batch_size=len(texts))
    return [item["label"] for item in found], [item["score"] for item in found]


def tag(folder, tokenizer, values):
    found = hf.pipeline("token-classification", folder, ignore_labels=[])(values)
    tokens = [token for row in found for token in row]
    return [token["entity"] for token in tokens], [float(token["score"]) for token in tokens]


def answer(folder, tokenizer, values):  # transformers has no pipeline for this, or for the next
    model = hf.AutoModelForQuestionAnswering.from_pretrained(folder)
    logits = model(**tokenizer(values, padding=True, return_tensors="pt")).start_logits
    return logits.argmax(1).tolist(), logits.flatten().tolist()


def translate(folder, tokenizer, values):
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(folder)
    out = model.generate(**tokenizer(values, padding=True, return_tensors="pt"), max_new_tokens=20)
    return tokenizer.batch_decode(out, skip_special_tokens=True), [out.shape[1]]


def converse(folder, tokenizer, values):
    pipeline, options = (
        hf.pipeline("text-generation", folder),
        {"do_sample": False, "max_new_tokens": 20},
    )
    replies = [pipeline(value, **options)[0]["generated_text"][-1]["content"] for value in values]
    prompt = tokenizer.apply_chat_template(
        values[0], add_generation_prompt=True, return_tensors="pt"
    )
    out = pipeline.model.generate(**prompt, **options)
    return replies, out[0, prompt["input_ids"].shape[1] :].tolist()


def judge(task, folder, values, checkpoint):
    tokenizer = hf.AutoTokenizer.from_pretrained(checkpoint)
    if task == "converse":
        inputs = tokenizer.apply_chat_template(values, add_generation_prompt=True)
    else:
        inputs = tokenizer(values, padding=True)
    return [dict(inputs), *globals()[task](folder, tokenizer, values)]


cases = json.loads(Path("cases.json").read_text("utf-8"))
print(json.dumps({name: judge(*case) for name, case in cases.items()}))
