"""`from_pretrained` gives AutoTokenizer's ids, or refuses and names a way to get them."""

import json
import shutil

import pytest
import transformers as hf
from huggingface_hub import hf_hub_download

import textfields as tf
from textfields.chat import ChatField

TEXTS = ["Hello Émile", " a b", "a<s>b"]
LETTERS = {token: index for index, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", *"▁ab"])}


def list_ids(source):
    field = tf.SubwordField.from_pretrained(source, allow_special="all")
    return [field.numericalize(text).tolist() for text in TEXTS]


def edit_config(folder, **changes):
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def check_refusal(folder, changes):
    """The folder is taken until its config changes the ids, and then the object gives those."""
    assert (before := list_ids(folder)) == hf.AutoTokenizer.from_pretrained(folder)(TEXTS).input_ids
    edit_config(folder, **changes)
    with pytest.raises(tf.DataError, match="AutoTokenizer"):
        list_ids(folder)
    theirs = hf.AutoTokenizer.from_pretrained(folder)
    assert before != theirs(TEXTS).input_ids == list_ids(theirs)
    assert list_ids(folder / "tokenizer.json") == before


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("google-bert/bert-base-cased", {"do_lower_case": True}),
        ("google-bert/bert-base-cased", {"strip_accents": True}),
        ("FacebookAI/roberta-base", {"add_prefix_space": True}),
    ],
)
def test_a_published_tokenizer_with_another_config(name, changes, tmp_path):
    for file in ("tokenizer.json", "tokenizer_config.json", "config.json"):
        shutil.copy(hf_hub_download(name, file), tmp_path)
    check_refusal(tmp_path, changes)


@pytest.mark.parametrize("changes", [{"legacy": True}, {"add_prefix_space": False}])
def test_llama_with_another_config(changes, tmp_path):
    hf.LlamaTokenizer(LETTERS, [], legacy=False, add_prefix_space=True).save_pretrained(tmp_path)
    check_refusal(tmp_path, changes)


def test_a_token_that_is_only_in_the_config_is_added(tmp_path):
    hf.LlamaTokenizer(LETTERS, []).save_pretrained(tmp_path)
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    edit_config(tmp_path, added_tokens_decoder={"7": {"content": "Émile"} | flags})
    assert list_ids(tmp_path) == hf.AutoTokenizer.from_pretrained(tmp_path)(TEXTS).input_ids
    assert 7 in list_ids(tmp_path)[0]


def test_nllbs_languages(tmp_path):
    hf.NllbTokenizer(LETTERS, [], src_lang="eng_Latn").save_pretrained(tmp_path)
    source, target = (
        tf.SubwordField.from_pretrained(
            hf.AutoTokenizer.from_pretrained(tmp_path, src_lang=language)
        )
        for language in ("fra_Latn", "deu_Latn")
    )
    theirs = hf.AutoTokenizer.from_pretrained(tmp_path, src_lang="fra_Latn", tgt_lang="deu_Latn")
    batch = tf.Schema(x=source, y=target).collator(inputs="x", labels="y")([("a b", "b")])
    assert {key: value.tolist() for key, value in batch.items()} == dict(
        theirs(["a b"], text_target=["b"])
    )
    assert target.bos_id == theirs.convert_tokens_to_ids("deu_Latn")
    check_refusal(tmp_path, {"src_lang": "deu_Latn"})


@pytest.mark.hub
def test_a_model_without_the_file_comes_as_an_object():
    name = "dslim/bert-base-NER"
    with pytest.raises(
        tf.DataError, match=rf"has no tokenizer\.json.*AutoTokenizer\.from_pretrained\('{name}'\)"
    ):
        tf.SubwordField.from_pretrained(name)
    theirs = hf.AutoTokenizer.from_pretrained(name)
    before = tf.SubwordField.from_pretrained(theirs)
    assert list_ids(theirs) == theirs(TEXTS).input_ids
    theirs(TEXTS, padding=True, truncation=True, max_length=4)
    assert tf.SubwordField.from_pretrained(theirs).fingerprint == before.fingerprint


@pytest.mark.hub
def test_a_chat_from_an_object_has_its_template_and_ids():
    theirs = hf.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    chat, messages = ChatField.from_pretrained(theirs), [{"role": "user", "content": "a\n\n1"}]
    expected = theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert chat.process_prompts([messages]).ids.tolist() == [expected] and chat.pad_id == 2
