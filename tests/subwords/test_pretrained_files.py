"""`from_pretrained`: what it takes from a model's other files, from objects and from the Hub."""

import json
import shutil

import pytest
import torch
from chats import TEMPLATE, tokenizer_spec, write_model
from helpers import COPIES, SAVES

import textfields as tf
from textfields.chat import ChatField

tokenizers = pytest.importorskip("tokenizers")

KINDS = [tf.SubwordField, ChatField]
BOS, EOS, PAD, START, END = range(261, 266)
COMMIT = "a" * 40


@pytest.mark.parametrize("trip", [*COPIES.values(), *SAVES.values()])
def test_the_config_names_the_special_ids_and_they_are_saved(trip, tmp_path):
    field = trip(
        tf.SubwordField.from_pretrained(write_model(tmp_path, pad_token="<|end|>")), tmp_path
    )
    assert (field.pad_token, field.pad_id, field.bos_id, field.eos_id) == ("<|end|>", END, BOS, EOS)
    assert field.process(["a", "aa"]).ids.tolist() == [[64, END], [64, 64]]
    assert field.replace(max_length=3).pad_id == END


def test_a_pad_token_that_is_given_wins(tmp_path):
    folder = write_model(tmp_path, pad_token="<|end|>")
    for token, index in (("<pad>", PAD), ("<|start|>", START)):
        made = tf.SubwordField.from_pretrained(folder, pad_token=token)
        replaced = tf.SubwordField.from_pretrained(folder).replace(pad_token=token)
        assert [(f.pad_token, f.pad_id) for f in (made, replaced)] == [(token, index)] * 2


@pytest.mark.parametrize(
    ("config", "model", "expected"),
    [
        ({}, {}, False),
        ({}, {"model_type": "bert", "type_vocab_size": 2}, True),
        ({}, {"model_type": "gpt2"}, False),
        ({"model_input_names": ["input_ids", "token_type_ids"]}, {}, True),
        ({"model_input_names": ["input_ids"]}, {"model_type": "xlnet"}, False),
    ],
)
def test_the_files_say_whether_a_flat_batch_has_type_ids(config, model, expected, tmp_path):
    (write_model(tmp_path, **config) / "config.json").write_text(json.dumps(model))
    schema = tf.Schema(x=tf.SubwordField.from_pretrained(tmp_path, pairs=True))
    assert ("token_type_ids" in schema.collator(inputs="x")([{"x": ("a", "b")}])) == expected


def test_a_chat_stops_at_each_of_the_generation_configs_ids(tmp_path):
    before = ChatField.from_pretrained(write_model(tmp_path))
    (tmp_path / "generation_config.json").write_text(
        json.dumps({"eos_token_id": [EOS, START, 10**6]})
    )
    field = SAVES["safetensors"](ChatField.from_pretrained(tmp_path), tmp_path)
    assert (before.stop_ids, field.stop_ids) == ((END, EOS), (END, EOS, START))
    assert field.decode([64, START, 65]) == "a" and field.fingerprint == before.fingerprint


@pytest.mark.parametrize("kind", KINDS)
def test_a_config_that_contradicts_the_file_is_refused_unless_the_file_is_named(kind, tmp_path):
    with pytest.raises(tf.DataError, match=r"add_prefix_space=True.*AutoTokenizer.*give its path"):
        kind.from_pretrained(write_model(tmp_path, add_prefix_space=True))
    assert kind.from_pretrained(tmp_path / "tokenizer.json").pad_id == PAD
    assert kind.from_pretrained(write_model(tmp_path, add_prefix_space=False)).pad_id == PAD
    (tmp_path / "added_tokens.json").write_text('{"<new>": 266}')
    with pytest.raises(tf.DataError, match="'<new>' only in its added_tokens"):
        kind.from_pretrained(tmp_path)


def test_an_exported_folder_reads_back(tmp_path):
    field = tf.SubwordField.from_pretrained(
        write_model(tmp_path), eos_token="</s>", allow_special=[]
    )
    field.export(tmp_path / "out")
    twin = tf.SubwordField.from_pretrained(tmp_path / "out", allow_special=[])
    assert twin.process(["a<s>", ""]).ids.equal(field.process(["a<s>", ""]).ids)
    assert twin.replace(allow_special="all").numericalize("<|end|>").tolist() == [END, EOS]


def test_specials_get_the_next_ids_and_known_ones_keep_theirs(tmp_path):
    specials = ["<e>", "<pad>", "</e>", "<e>"]
    field = tf.SubwordField.from_pretrained(
        write_model(tmp_path), specials=specials, allow_special=["<e>", "</e>"]
    )
    assert field.numericalize("<e>a</e>").tolist() == [266, 64, 267] and field.num_ids == 268
    chat = ChatField.from_pretrained(
        tmp_path, specials=["<e>"], template=TEMPLATE.replace("<|end|>", "<e>")
    )
    assert chat.stop_ids[0] == 266 and chat.num_ids == 267
    with pytest.raises(tf.UsageError, match="specials"):
        tf.SubwordField.from_pretrained(tmp_path, specials="<e>")


@pytest.mark.filterwarnings("error")
def test_a_tokenizers_object():
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(tokenizer_spec()))
    field = tf.SubwordField.from_pretrained(tokenizer, specials=["<e>"], eos_token="<e>")
    assert field.numericalize("the").tolist() == [259, 266]
    with pytest.raises(tf.UsageError, match="tokenizer object"):
        tf.SubwordField.from_pretrained(7)


@pytest.mark.parametrize("pretokenize", [None, "whitespace"])
def test_a_text_cannot_double_bos_or_eos(pretokenize, tmp_path):
    options = {"bos_token": "<s>", "eos_token": "</s>", "pretokenize": pretokenize}
    field = tf.SubwordField.from_pretrained(write_model(tmp_path), allow_special="all", **options)
    for text in ("<s> a", "a </s>\n", *([["<s>", "a"]] if pretokenize else [])):
        with pytest.raises(tf.DataError, match=r"item 1.*there would be two"):
            field.process(["a", text])
    for call in (field.process_prompts, lambda x: tf.CompletionField(field).process([(*x, "a")])):
        with pytest.raises(tf.DataError, match="there would be two"):
            call(["<s> a"])
    with pytest.raises(tf.DataError, match="there would be two"):
        tf.CompletionField(field).process([("a", "a </s>")])
    assert field.process_prompts(["a </s>"]).ids[0, -1] == EOS and field.tokenize("<s>") == ["<s>"]
    assert field.numericalize("a </s> <s> a").tolist().count(BOS) == 2
    assert field.replace(allow_special=[]).numericalize("<s> a").tolist().count(BOS) == 1


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """The folder of the model "some/model" in a cache of the Hub."""
    monkeypatch.setattr(
        pytest.importorskip("huggingface_hub.constants"), "HF_HUB_CACHE", str(tmp_path)
    )
    (repository := tmp_path / "models--some--model").joinpath("refs").mkdir(parents=True)
    (repository / "refs/main").write_text(COMMIT)
    (folder := repository / "snapshots" / COMMIT).mkdir(parents=True)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_a_subfolder_on_disk_and_in_the_cache(kind, cached):
    (cached / "part").mkdir()
    write_model(cached / "part", pad_token="<|end|>")
    assert kind.from_pretrained(cached, subfolder="part").pad_id == END
    assert kind.from_pretrained("some/model", subfolder="part", local_files_only=True).pad_id == END


@pytest.mark.parametrize("kind", KINDS)
def test_offline_the_error_names_the_file_that_is_not_cached(kind, cached):
    with pytest.raises(tf.DataError, match=r"no tokenizer\.json in the cache"):
        kind.from_pretrained("some/model", local_files_only=True)
    (write_model(cached) / "tokenizer_config.json").unlink()
    with pytest.raises(
        tf.DataError, match=r"no tokenizer_config\.json in the cache.*online.*the path"
    ):
        kind.from_pretrained("some/model", local_files_only=True)
    (absent := cached.parent.parent / ".no_exist" / COMMIT).mkdir(parents=True)
    (absent / "tokenizer_config.json").touch()  # as for BART, which has none
    assert tf.SubwordField.from_pretrained("some/model", local_files_only=True).pad_id == PAD
    with pytest.raises(tf.DataError, match="no chat template in the cache"):
        ChatField.from_pretrained("some/model", local_files_only=True)


def test_a_templates_eos_must_be_known(tmp_path):
    template = TEMPLATE.replace("<|end|>", "{{ eos_token }}")
    (write_model(tmp_path) / "tokenizer_config.json").unlink()
    options = {"template": template}
    with pytest.raises(tf.DataError, match=r"writes eos_token.*eos_token="):
        ChatField.from_pretrained(tmp_path, **options)
    with pytest.raises(tf.DataError, match=r"writes bos_token.*variables="):
        ChatField.from_pretrained(tmp_path, **options, eos_token="</s>")
    options |= {"eos_token": "</s>", "variables": {"bos_token": "<s>"}}
    assert ChatField.from_pretrained(tmp_path, **options).stop_ids == (EOS,)


@pytest.mark.parametrize("kind", KINDS)
def test_a_gated_model_needs_a_token_which_is_not_saved(kind, cached, monkeypatch, tmp_path):
    hub, errors = map(pytest.importorskip, ("huggingface_hub", "huggingface_hub.errors"))
    write_model(cached)

    def download(name, file, token, **_):
        if token != "the secret":
            raise errors.GatedRepoError.__new__(errors.GatedRepoError, "401")
        if not (cached / file).exists():
            raise errors.EntryNotFoundError(file)
        return str(cached / file)

    monkeypatch.setattr(hub, "hf_hub_download", download)
    with pytest.raises(tf.DataError, match=r"gated.*token="):
        kind.from_pretrained("some/model")
    kind.from_pretrained("some/model", token="the secret").save(tmp_path / "f.safetensors")
    assert b"secret" not in (tmp_path / "f.safetensors").read_bytes()


# The fingerprints are what 0.1.0 (6c15cd0) gave, where the first field padded with id 0.
@pytest.mark.hub
@pytest.mark.parametrize(
    ("kind", "fingerprint"),
    [
        (tf.SubwordField, "b274c1d5899ac1af783ea5aa2fd750afe078329b0b12b90bc97af91e83daf6f6"),
        (ChatField, "28d0078db68c11de4fcbaa7930852c71da904ad9507278dae6b5a93fe6e138be"),
    ],
)
def test_smollm2_pads_as_its_config_says_and_keeps_its_fingerprint(kind, fingerprint):
    field = kind.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert (field.pad_id, field.fingerprint) == (2, fingerprint)


@pytest.mark.hub
@pytest.mark.filterwarnings("error")
def test_weights_from_before_the_config_was_read_still_load(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    shutil.copy(
        pytest.importorskip("huggingface_hub").hf_hub_download(name, "tokenizer.json"), tmp_path
    )
    weights = tf.attach(
        torch.nn.Linear(1, 1), tf.SubwordField.from_pretrained(tmp_path)
    ).state_dict()
    model = tf.attach(torch.nn.Linear(1, 1), tf.SubwordField.from_pretrained(name))
    model.load_state_dict(weights)
    assert model.weight.equal(weights["weight"]) and tf.Field.from_state_dict(weights).pad_id == 0
