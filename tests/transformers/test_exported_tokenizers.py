"""Exports and refusals in AutoTokenizer, pipeline and TRL."""

import re
import warnings

import datasets
import pytest
import torch
import transformers as hf
import trl
from chats import TEMPLATE, chat, chat_field, tokenizer_spec, write_model
from helpers import ROOT
from own import hashtags

from textfields import CompletionField, Field, LabelField, Prompt, Schema, SubwordField
from textfields.chat import ChatField

*_, PIPELINE, TRL = re.findall(
    r"^```py\n(.*?)^```", (ROOT / "docs/serving.md").read_text("utf-8"), re.M | re.S
)
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUIET = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "max_steps": 1}
SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
TYPES = "bert roberta xlm-roberta distilbert modernbert gpt2 t5 bart llama mistral gemma3_text phi3 qwen3"
REBUILT = ["qwen2", "qwen3_5", "qwen3_5_moe"]
TEXTS = [
    "A fine  film 1.",
    "So [SEP] dull</s></s> <pad> <mask><|endoftext|> [MASK]",
    "#ΟΔΟΣ é " * 30,
    "",
]
ROWS = [{"text": text, "label": label} for text, label in zip(TEXTS[:3], "aba", strict=True)]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def train_classifier(field):
    schema = Schema(text=field, label=LabelField())
    schema.build_vocab(ROWS)
    model = hf.BertForSequenceClassification(hf.BertConfig(vocab_size=field.num_ids, **SIZES))
    collate = schema.collator(inputs="text", labels="label")
    args = hf.TrainingArguments("out", **QUIET)
    hf.Trainer(model, args, collate, schema.cache(ROWS), processing_class=schema).train()
    return schema, model.eval(), collate


def check_batch(field, folder="."):
    theirs = hf.AutoTokenizer.from_pretrained(folder)
    batch, ours = theirs(TEXTS, padding=True, truncation=True), field.process(TEXTS)
    assert batch.input_ids == ours.ids.tolist()
    assert batch.attention_mask == ours.mask.tolist()
    assert (list(batch), len(theirs)) == (["input_ids", "attention_mask"], field.num_ids)
    return theirs


def test_a_word_classifier_in_the_manual_s_pipeline():
    _, model, collate = train_classifier(Field("words", lower=True, bos_token="<s>", max_length=9))
    names = {}
    with warnings.catch_warnings(action="error"):
        exec(PIPELINE.replace("checkpoint-500", "checkpoint-1"), names)
    expected = model(**collate(ROWS)).logits.softmax(-1).max(-1).values.tolist()
    found = names["classify"](TEXTS[:3], truncation=True)
    assert [result["score"] for result in found] == pytest.approx(expected, abs=1e-6)


def test_a_user_s_step_saves_and_is_refused_for_every_model_type():
    schema, *_ = train_classifier(Field(hashtags))
    folder = "out/checkpoint-1"
    assert Schema.load(folder).fingerprint == schema.fingerprint
    for kind in [*TYPES.split(), *REBUILT]:
        hf.AutoConfig.for_model(kind).save_pretrained(folder)
        schema.save_pretrained(folder)
        with pytest.raises(Exception, match="textfields: .*tests.hashtags"):
            hf.AutoTokenizer.from_pretrained(folder)


def test_words_give_our_ids_or_do_not_load_for_every_model_type():
    field = Field(max_length=9, truncation_side="left", padding_side="left", eos_token="</s>")
    field.build_vocab(TEXTS, specials=["[MASK]"])
    for kind in [*TYPES.split(), *REBUILT]:
        hf.AutoConfig.for_model(kind).save_pretrained(".")
        Schema(text=field).save_pretrained(".")
        if kind in REBUILT:
            with pytest.raises(Exception, match=f"textfields: .*{kind}"):
                hf.AutoTokenizer.from_pretrained(".")
        else:
            check_batch(field)


def test_we_know_every_model_type_whose_tokenizer_is_rebuilt():
    from transformers.models.auto import tokenization_auto as auto

    from textfields._export.folder import _REBUILT

    kinds = auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS
    assert {k for k in kinds if auto.TOKENIZER_MAPPING_NAMES[k] != "TokenizersBackend"} == set(
        _REBUILT
    )


@pytest.mark.parametrize(("kind", "own"), [("qwen2", "Qwen2"), ("qwen3_5", "Qwen3_5")])
def test_qwen_s_own_tokenizer_exports_unless_it_has_steps(kind, own):
    model = tokenizer_spec()["model"]
    theirs = getattr(hf, f"{own}Tokenizer")(model["vocab"], model["merges"])
    theirs.add_tokens(["<|im_end|>"], special_tokens=True)
    theirs.save_pretrained("own")
    plain = SubwordField.from_pretrained("own", allow_special=[])
    lowered = plain.replace(normalize="lower")
    lowered.export("early")  # before there is a config.json to go by
    for folder in ("early", "out"):
        hf.AutoConfig.for_model(kind).save_pretrained(folder)
    with pytest.raises(TypeError):
        hf.AutoTokenizer.from_pretrained("early")
    Schema(text=plain).save_pretrained("out")
    check_batch(plain, "out")
    talk = ChatField.from_pretrained("own", template=TEMPLATE.replace("<|end|>", "<|im_end|>"))
    Schema(messages=talk).save_pretrained("out")
    found = hf.AutoTokenizer.from_pretrained("out").apply_chat_template([chat("the 12", "a")])
    assert found.input_ids == get_ids(talk, [chat("the 12", "a")])
    Schema(text=lowered).save_pretrained("out")
    with pytest.raises(Exception, match="textfields: .*ignores the normalizers"):
        hf.AutoTokenizer.from_pretrained("out")


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("google-bert/bert-base-cased", {"allow_special": ["[MASK]"]}),
        ("google-bert/bert-base-cased", {"allow_special": "all"}),
        ("FacebookAI/roberta-base", {"pretokenize": "words"}),
        ("google-t5/t5-small", {"pretokenize": "words"}),
        ("openai-community/gpt2", {"eos_token": "<|endoftext|>", "padding_side": "left"}),
    ],
)
def test_subwords_with_their_offsets(name, options):
    field = SubwordField.from_pretrained(name, max_length=40, **{"allow_special": []} | options)
    field.export(".")
    theirs = check_batch(field)
    text = "Ada's in U.S. towns,  (really)."
    offsets = theirs(text, return_offsets_mapping=True).offset_mapping
    ours = field.alignment([text]).offsets[0].tolist()
    assert [text[a:b].strip() for a, b in offsets] == [text[a:b] for a, b in ours]


@pytest.mark.parametrize(("kind", "has_types"), [("bert", True), ("distilbert", False)])
def test_only_a_model_that_has_types_gets_them(kind, has_types):
    write_model(".", model_input_names=["input_ids", "token_type_ids"])
    field = SubwordField.from_pretrained(".", pairs=True, bos_token="<s>", eos_token="</s>")
    hf.AutoConfig.for_model(kind).save_pretrained("out")
    Schema(text=field).save_pretrained("out")
    found, ours = hf.AutoTokenizer.from_pretrained("out")("a b", "c"), field.process([("a b", "c")])
    assert found.input_ids == ours.ids[0].tolist()
    assert found.get("token_type_ids") == (ours.type_ids[0].tolist() if has_types else None)


def test_a_completion_s_export_gives_its_prompts():
    field = CompletionField(Field(bos_token="<s>", eos_token="</s>", max_length=9))
    field.build_vocab([(text, "yes") for text in TEXTS])
    Schema(text=((Prompt("Q: {question}"), "answer"), field)).save_pretrained(".")
    theirs = hf.AutoTokenizer.from_pretrained(".")
    found = theirs(TEXTS, padding=True, truncation=True)
    assert found.input_ids == field.process_prompts(TEXTS).ids.tolist()
    assert theirs.eos_token_id == field.field.eos_id


@pytest.mark.parametrize(
    ("start", "options"),
    [
        (
            "\n {{ strftime_now('%d %b %Y') }}{{ mood | tojson }}",
            {"variables": {"mood": ["é'\n", None]}},
        ),
        ("{% if strftime_now is defined %}{{ strftime_now(format='%Y') }}{% endif %}", {}),
        ("{{ range }}", {"variables": {"range": "wide"}}),
        ("{{ pad_token }}{{ pad_token is defined }}", {"pad_token": None}),
    ],
)
def test_a_chat_s_variables_and_date_reach_transformers(start, options):
    field = chat_field(start + TEMPLATE, date="2020-02-03", **options)
    field.export(".")
    theirs = hf.AutoTokenizer.from_pretrained(".")
    found = theirs.apply_chat_template(chat("Hi"), add_generation_prompt=True)
    assert found.input_ids == field.process_prompts([chat("Hi")]).ids[0].tolist()


@pytest.fixture
def smollm2():
    field = ChatField.from_pretrained(SMOLLM2)
    config = hf.LlamaConfig(vocab_size=49152, num_key_value_heads=2, **SIZES)
    hf.LlamaForCausalLM(config).save_pretrained("base")
    return field, hf.AutoModelForCausalLM.from_pretrained("base")


def get_ids(field, conversations):
    batch = field.process(conversations)
    return [ids[mask].tolist() for ids, mask in zip(batch.ids, batch.mask, strict=True)]


@pytest.mark.hub
def test_sft_trainer_takes_a_step_on_our_ids(smollm2):
    field, model = smollm2
    chats = [
        chat("Add  12 and 3.", "15 \U0001f600", "Où?", "Là"),
        chat("Hi", "Yes", system="Be brief."),
    ]
    rows = datasets.Dataset.from_list([{"messages": messages} for messages in chats])
    args = trl.SFTConfig("out", bf16=False, **QUIET)
    names = {
        "chat": field,
        "model": model,
        "args": args,
        "rows": rows,
        "SFTTrainer": trl.SFTTrainer,
    }
    with warnings.catch_warnings(action="error"):
        exec(TRL, names)
    assert list(names["trainer"].train_dataset["input_ids"]) == get_ids(field, chats)
    assert names["trainer"].train().global_step == 1
    saved = hf.AutoTokenizer.from_pretrained("out/checkpoint-1")
    assert saved.apply_chat_template(chats).input_ids == get_ids(field, chats)


@pytest.mark.hub
def test_dpo_trainer_takes_a_step_on_our_ids(smollm2):
    field, model = smollm2
    field.export("tokenizer")
    prompt, good = chat("Add  12 and 3.", "It is  15.")
    row = {"prompt": [prompt], "chosen": [good], "rejected": [good | {"content": "Non, 7"}]}
    trainer = trl.DPOTrainer(
        model,
        args=trl.DPOConfig("out", bf16=False, **QUIET),
        train_dataset=datasets.Dataset.from_list([row]),
        processing_class=hf.AutoTokenizer.from_pretrained("tokenizer"),
    )
    found = trainer.train_dataset[0]
    assert found["prompt_ids"] == field.process_prompts([[prompt]]).ids[0].tolist()
    for name in ("chosen", "rejected"):
        assert [found["prompt_ids"] + found[f"{name}_ids"]] == get_ids(
            field, [[prompt, *row[name]]]
        )
    assert trainer.train().global_step == 1
