"""After each job of docs/transformers.md, and a chat, transformers alone gives our predictions."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers as hf
from helpers import python
from huggingface_hub import snapshot_download
from jobs import blocks, run, write_data
from tiny import OWN_SIZES, SIZES

pytestmark = pytest.mark.hub

MODELS = {
    "BERT": "google-bert/bert-base-cased",
    "RoBERTa": "FacebookAI/roberta-base",
    "XLM-R": "FacebookAI/xlm-roberta-base",
    "GPT-2": "openai-community/gpt2",
    "T5": "google-t5/t5-small",
    "BART": "facebook/bart-large-cnn",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
CASES = [
    *("classes BERT", "classes XLM-R", "classes GPT-2", "classes SmolLM2", "classes RoBERTa LoRA"),
    *("pairs BERT", "pairs GPT-2", "entities BERT", "entities RoBERTa", "answers BERT"),
    *("translation T5", "translation BART", "chat SmolLM2", "chat SmolLM2 LoRA"),
]
TEXTS = ["Fine.", "So dull.", "Ada's café in the U.S. closed\n\n2 days ago 🙂 "]
PAIRS = [["Yes", TEXTS[0]], ["No", TEXTS[1]], ["Where did Ada move?", TEXTS[2]]]
JOBS = {  # the manual's heading, the judge's function, and the values to serve
    "classes": ("Classification", "classify", TEXTS),
    "pairs": ("Classification", "classify", PAIRS),
    "entities": ("Entities", "tag", TEXTS),
    "answers": ("Questions", "answer", PAIRS),
    "translation": ("Translation", "translate", ["A dog runs.", "Two cats sleep on a mat."]),
    "chat": ("Chat", "converse", [[{"role": "user", "content": "Hi"}]]),
}
LORA = """import peft, warnings
warnings.filterwarnings("ignore", module="peft")  # about the tied head that this test trains
own = {"task_type": "CAUSAL_LM", "modules_to_save": ["lm_head"]} if "messages" in schema else {}
options = {"target_modules": "all-linear", "task_type": "SEQ_CLS"} | own
model = peft.get_peft_model(model, peft.LoraConfig(**options))
"""


def write_base(kind):
    """A folder with the model's own tokenizer and config, and small untrained weights."""
    files = ["tokenizer*.json", "special_tokens_map.json", "config.json"]
    shutil.copytree(snapshot_download(MODELS[kind], allow_patterns=files), kind)
    saved = json.loads(Path(kind, "config.json").read_text())
    sizes = OWN_SIZES.get(saved["model_type"], SIZES)
    own = {
        key: value
        for key, value in saved.items()
        if key.endswith(("_id", "vocab_size", "embeddings"))
    }
    if kind == "SmolLM2":
        own["eos_token_id"] = 0  # as its base model has, which does not stop at the end of a turn
    own.pop("forced_bos_token_id", None)
    config = hf.AutoConfig.for_model(saved["model_type"], **own | sizes)
    torch.manual_seed(0)
    heads = {
        "T5": hf.AutoModelForSeq2SeqLM,
        "BART": hf.AutoModelForSeq2SeqLM,
        "SmolLM2": hf.AutoModelForCausalLM,
    }
    heads.get(kind, hf.AutoModel).from_config(config).save_pretrained(kind)


def train(job, kind, has_lora):
    code, (_, _, pairs, merging) = blocks(JOBS[job][0])[0], blocks("Classification")
    if job == "pairs":
        code = "\n".join(
            pairs if line.startswith("schema = ") else line for line in code.split("\n")
        )
    if has_lora:
        code = code.replace("trainer = ", LORA + "trainer = ") + merging
    for name in MODELS.values():
        code = code.replace(name, kind)
    code = code.replace("1024", "64")  # a shorter row is quicker
    steps = 40 if job in ("translation", "chat") else 2  # those must learn to stop
    options = {"eval_strategy": "no", "save_strategy": "no", "per_device_train_batch_size": 2}
    return run(code, max_steps=steps, learning_rate=0.02, **options)


@torch.no_grad()
def predict(job, schema, model):
    """The model's inputs, what it predicts, and some numbers, as the judge lists them."""
    values, (name, *others) = JOBS[job][2], schema
    if job == "chat":
        prompt = schema[name].process_prompts(values)
        batch = {"input_ids": prompt.ids, "attention_mask": prompt.mask.long()}
        out = model.generate(**batch, max_new_tokens=20)[:, prompt.ids.shape[1] :]
        return batch, schema[name].decode(out), out[0].tolist()
    columns = {"pairs": ("title", "text"), "answers": ("question", "context")}.get(job)
    rows = [
        dict(zip(columns, value, strict=True)) if columns else {name: value} for value in values
    ]
    batch = schema.collator(inputs=name)(rows)
    if job == "translation":
        out = model.generate(**batch, max_new_tokens=20)
        return batch, schema.decode(rows, "trg", out), [out.shape[1]]
    logits = model(**batch)[0]
    if job == "answers":
        return batch, logits.argmax(1).tolist(), logits.flatten().tolist()
    if job == "entities":
        logits = torch.cat(
            [
                row[1 : length - 1]
                for row, length in zip(logits, batch["attention_mask"].sum(1), strict=True)
            ]
        )
    scores, ids = logits.softmax(1).max(1)
    return batch, [schema[others[0]].classes[index] for index in ids], scores.tolist()


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    ours, cases = {}, {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("served"))
        write_data()
        for kind in MODELS:
            write_base(kind)
        for case in CASES:
            job, kind, *lora = case.split()
            names = train(job, kind, bool(lora))
            saved = blocks(JOBS[job][0])[0].split('save_model("')[1].split('"')[0]
            checkpoint = shutil.move(saved, case)
            folder = shutil.move("merged", f"{case} merged") if lora else checkpoint
            ours[case] = predict(job, names["schema"], names["model"].eval())
            cases[case] = [JOBS[job][1], folder, JOBS[job][2], checkpoint]
        Path("cases.json").write_text(json.dumps(cases))
        return ours, json.loads(python(Path(__file__).with_name("judge.py"), HF_HUB_OFFLINE="1"))


@pytest.mark.parametrize("case", CASES)
def test_transformers_alone_gives_our_ids_and_predictions(case, verdicts):
    (batch, predicted, numbers), theirs = (verdict[case] for verdict in verdicts)
    assert theirs[0] == {key: value.tolist() for key, value in batch.items()}
    assert theirs[1] == predicted
    assert theirs[2] == pytest.approx(numbers, abs=1e-4)
    if case.startswith("translation"):
        assert numbers[0] < 20
    if case.startswith("chat"):
        assert predicted == ["Hello there"] and numbers[-1] == 2
