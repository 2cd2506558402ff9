"""What `save_pretrained`, `export` and the command write in a folder, and what they leave alone."""

import json

import pytest
from chats import chat_field
from own import hashtags
from runtimes import in_tokenizers, load_tokenizer

from textfields import (
    BagField,
    CompletionField,
    Field,
    LabelField,
    ListField,
    Prompt,
    Schema,
    UsageError,
    register,
)
from textfields._cli import main

pytestmark = pytest.mark.filterwarnings("error")

VOCAB = ["<unk>", "<pad>", "a", "b"]
WORDS = Field(vocab=VOCAB)


@register("tests.OwnList")
class OwnList(ListField):
    pass


@register("tests.OwnCompletion")
class OwnCompletion(CompletionField):
    pass


def read_files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def encode(folder, text):
    with in_tokenizers(folder) as run:
        return run([text])[0]


def test_one_tokenizer_serves_texts_of_several_lengths(tmp_path):
    schema = Schema(src=WORDS.replace(max_length=2), trg=WORDS, label=LabelField(["x"]))
    schema.save_pretrained(tmp_path)
    assert encode(tmp_path, "b a b") == [3, 2]
    assert Schema.load(tmp_path).fingerprint == schema.fingerprint


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"text": Field(hashtags, vocab=VOCAB)}, "tests.hashtags"),
        ({"src": WORDS, "trg": Field(vocab=VOCAB[::-1])}, "'src' and 'trg'"),
        ({"text": (Prompt("query: {q}"), WORDS)}, "Prompt"),
        ({"text": WORDS, "bag": BagField(vocab=VOCAB)}, "BagField"),
        ({"text": OwnList(WORDS)}, "OwnList"),
        ({"text": OwnCompletion(WORDS)}, "OwnCompletion"),
        ({"text": Field()}, "build_vocab"),
        ({"label": LabelField(["x"])}, "no Field"),
    ],
)
def test_otherwise_a_refusal_replaces_the_last_export(fields, reason, tmp_path):
    Schema(text=WORDS).save_pretrained(tmp_path)
    Schema(fields).save_pretrained(tmp_path)
    assert list(Schema.load(tmp_path)) == list(fields)
    with pytest.raises(Exception, match=f"textfields: .*{reason}.*Schema.load"):
        load_tokenizer(tmp_path)
    Schema(text=WORDS).save_pretrained(tmp_path)
    assert encode(tmp_path, "b") == [3]


def test_no_stale_file_of_ours_is_left(tmp_path):
    pytest.importorskip("tokenizers")
    Schema(messages=chat_field()).save_pretrained(tmp_path)
    assert (tmp_path / "chat_template.jinja").exists()
    WORDS.export(tmp_path)
    assert not (tmp_path / "chat_template.jinja").exists()
    (tmp_path / "chat_template.jinja").write_text("mine")
    WORDS.export(tmp_path)
    assert (tmp_path / "chat_template.jinja").read_text() == "mine"


@pytest.mark.parametrize("field", [Field(vocab=VOCAB[::-1]), Field(hashtags, vocab=VOCAB)])
@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
def test_a_file_that_another_wrote_or_edited_is_never_replaced(name, field, tmp_path):
    Schema(text=WORDS).save_pretrained(tmp_path)
    (tmp_path / name).write_text("{}")
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"{name}.*did not write"):
            Schema(text=field).save_pretrained(tmp_path)
    assert (tmp_path / name).read_text() == "{}"
    with pytest.raises(Exception, match="textfields: " if "config" in name else None):
        load_tokenizer(tmp_path)  # and not with the ids of the first export


def test_export_replaces_another_s_file_only_by_force(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(UsageError, match="tokenizer.json.*force=True"):
        WORDS.export(tmp_path)
    assert read_files(tmp_path) == {"tokenizer.json": b"{}"}
    WORDS.export(tmp_path, force=True)
    assert encode(tmp_path, "b") == [3]


@pytest.mark.parametrize("config", ["[1]", "{", '{"model_type": ["qwen2"]}'])
def test_a_config_that_cannot_be_read_is_no_obstacle(config, tmp_path):
    (tmp_path / "config.json").write_text(config)
    Schema(text=WORDS).save_pretrained(tmp_path)
    assert encode(tmp_path, "b") == [3]


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    WORDS.save("field.safetensors")
    Schema(src=WORDS, trg=Field(vocab=VOCAB[::-1])).save("two.safetensors")
    WORDS.export("expected")
    assert main(["export", "field.safetensors", "web", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["files"]) == 2
    assert read_files(tmp_path / "web") == read_files(tmp_path / "expected")

    assert main(["export", "two.safetensors", "web"]) == 2
    assert "--field" in capsys.readouterr().err
    (tmp_path / "web/tokenizer.json").write_text("{}")
    assert main(["export", "two.safetensors", "web", "--field", "trg"]) == 2
    assert "--force" in capsys.readouterr().err
    assert main(["export", "two.safetensors", "web", "--field", "trg", "--force"]) == 0
    assert encode(tmp_path / "web", "b") == [0]
