"""The jobs of docs/transformers.md as printed, with real tokenizers and small untrained models."""

import ast
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers as hf
from helpers import ROOT, script
from jobs import blocks, run, write_data

from textfields import Schema

pytestmark = pytest.mark.hub

BERT, T5 = "google-bert/bert-base-cased", "google-t5/t5-small"
JOBS = {"Classification": "label", "Entities": "tags", "Questions": "answer", "Translation": "trg"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The data, and under each model's name a folder with its tokenizer and a small model."""
    monkeypatch.chdir(tmp_path)
    write_data()
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    hf.BertModel(hf.BertConfig(vocab_size=28996, intermediate_size=16, **sizes)).save_pretrained(
        BERT
    )
    config = hf.T5Config(d_model=16, d_kv=8, d_ff=16, num_layers=1, decoder_start_token_id=0)
    hf.T5ForConditionalGeneration(config).save_pretrained(T5)
    for name in (BERT, T5):
        shutil.copy(download(name), name)


def download(name):
    return pytest.importorskip("huggingface_hub").hf_hub_download(name, "tokenizer.json")


@pytest.mark.parametrize("job", JOBS)
def test_a_job_trains_resumes_predicts_and_serves(job, tmp_path):
    training, serving = blocks(job)[:2]
    imports, program = training.split("\n\n")
    assert len(ast.parse(program).body) <= 10
    names = run(training)
    trainer, schema, valid = names["trainer"], names["schema"], names["valid"]
    assert trainer.evaluate()["eval_loss"] > 0

    cached = schema.cache(valid)
    predictions = trainer.predict(cached).predictions
    assert len(predictions[0] if job == "Questions" else predictions) == len(cached)
    assert (len(cached) > len(valid)) == (job in ("Entities", "Questions"))
    assert len(schema.decode(valid, JOBS[job], predictions)) == len(valid)

    first = min(Path("out").glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))
    assert Schema.load(first).fingerprint == schema.fingerprint
    resumed = run(training.replace(".train()", f".train(resume_from_checkpoint='{first}')"))
    torch.testing.assert_close(resumed["model"].state_dict(), trainer.model.state_dict())

    serving = f"{imports}\n{serving}"
    printed = script(tmp_path, f"{serving}print(ascii(results))")
    assert printed.strip() == ascii(run(serving)["results"])


def test_a_tagger_gains_an_entity_type():
    """As docs/training-again.md does it."""
    training = blocks("Entities")[0]
    first = run(training)
    Path("more.conll").write_text("Acme B-ORG\nleft O\n\n" * 4)
    names = run(blocks("With transformers")[0], first)
    batch = names["schema"].collator(inputs="tokens")([{"tokens": "Acme left the U.S."}])
    before, after = (each["model"].eval()(**batch).logits for each in (first, names))
    torch.testing.assert_close(after[..., :3], before)

    run("cached = schema.cache(rows)\n" + training[training.index("trainer = ") :], names)
    served = hf.AutoModelForTokenClassification.from_pretrained("tagger")
    assert list(served.config.id2label.values()) == ["O", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]


def test_a_lora_checkpoint_has_the_schema():
    training = blocks("Classification")[0]
    adapt = (
        "import peft\nmodel = peft.get_peft_model(model, peft.LoraConfig(task_type='SEQ_CLS'))\n"
    )
    names = run(training.replace("trainer = ", adapt + "trainer = "))
    schema, rows = Schema.load("classifier"), [{"text": "Fine."}]
    model = peft.AutoPeftModelForSequenceClassification.from_pretrained("classifier").eval()
    batch = schema.collator(inputs="text")(rows)
    torch.testing.assert_close(model(**batch).logits, names["model"].eval()(**batch).logits)
    assert schema.decode(rows, "label", model(**batch).logits)[0] in ("pos", "neg")


def test_raw_rows_and_nested_outputs_in_a_trainer():
    training = blocks("Classification")[0].replace("=cached", "=train")
    with pytest.raises(ValueError, match="remove_unused_columns=False"):
        run(training)
    names = run(training, remove_unused_columns=False)

    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.bag = torch.nn.EmbeddingBag(28996, 2)

        def forward(self, text, label):
            return {"loss": torch.nn.functional.cross_entropy(self.bag(text.ids), label)}

    schema = names["schema"]
    args = names["trainer"].args
    args.eval_strategy = "no"
    trainer = hf.Trainer(Own(), args, schema.collator(), schema.cache(names["train"]))
    assert trainer.train().training_loss > 0


def test_the_entity_example(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "error")
    program = (ROOT / "checkpoints_example/entities.py").read_text("utf-8")
    shutil.copy(ROOT / "checkpoints_example/cli.py", tmp_path)
    options = ["--model", BERT, "--epochs", "30", "--learning-rate", "0.02"]
    trained = script(
        tmp_path, program, "train", "--train", "train.conll", "--valid", "valid.conll", *options
    )
    assert trained.splitlines()[-1] == "entity F1: 1.0000"
    found = script(tmp_path, program, "find", "in U.S. towns")
    assert found.split("\t")[:4] == ["3", "7", "LOC", "U.S."]
