"""What `collator(model=)` fills in, refuses and adds to a batch."""

import gc
import pickle
import weakref

import pytest
import torch
import transformers as hf
from helpers import built, plain, through_torch
from tiny import arguments, tiny

import textfields as tf
from textfields.chat import ChatField

GPT2, SMOL = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = [{"x": "a b c d e", "y": "pos", "z": "e d"}, {"x": "b", "y": "neg", "z": "a b c"}]
CLASSIFIER = "SequenceClassification"


def make_schema(text=None, label=None):
    text = text or tf.Field(bos_token="<s>", eos_token="</s>")
    return built(tf.Schema(x=text, y=label or tf.LabelField(), z=text), *ROWS)


def classify(model, schema=None, **options):
    return (schema or make_schema()).collator(inputs="x", labels="y", model=model, **options)


def test_the_config_gets_labels_and_ids_and_the_model_is_not_kept():
    collate = classify(model := tiny("gpt2", CLASSIFIER))
    config, reference = model.config, weakref.ref(model)
    assert (config.id2label, config.label2id) == ({0: "neg", 1: "pos"}, {"neg": 0, "pos": 1})
    assert (config.pad_token_id, config.bos_token_id, config.eos_token_id) == (1, 2, 3)
    del model
    gc.collect()
    assert reference() is None
    for twin in (pickle.loads(pickle.dumps(collate)), through_torch(collate)):
        assert plain(twin(ROWS)) == plain(collate(ROWS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_labels": 3}, "2 classes, and the model has 3 labels.*num_labels=2"),
        ({"id2label": {0: "pos", 1: "neg"}}, r"classes=model\.config\.label2id"),
        ({"vocab_size": 8}, r"resize_token_embeddings\(9\)"),
        ({"pad_token_id": 0}, "pad_token_id=1"),
    ],
)
def test_a_contradiction_is_refused_and_changes_nothing(options, message):
    model = tiny("roberta", CLASSIFIER, **options)
    before = model.config.to_dict()
    with pytest.raises(tf.UsageError, match=message):
        classify(model)
    assert model.config.to_dict() == before
    assert classify(model, check=False)(ROWS)["labels"].tolist() == [1, 0]


def test_what_agrees_with_a_trained_models_labels_is_taken():
    model = tiny("bert", CLASSIFIER, id2label={0: "pos", 1: "neg"}, label2id={"pos": 0, "neg": 1})
    schema = make_schema(label=tf.LabelField(model.config.label2id))
    assert classify(model, schema)(ROWS)["labels"].tolist() == [0, 1]
    classify(model, tf.Schema(x=schema["x"], y=tf.LabelField([0, 1])))
    assert model.config.id2label == {0: "pos", 1: "neg"}
    choices = tf.Schema(x=tf.ListField(schema["x"]), y=tf.LabelField(range(4)))
    classify(model := tiny("bert", "MultipleChoice"), choices)
    assert model.config.num_labels == 2


@pytest.mark.hub
def test_an_embedding_may_lack_a_special_token_that_is_never_given():
    field, model = (
        tf.SubwordField.from_pretrained("facebook/bart-large-cnn"),
        tiny("bart", "Seq2SeqLM", 50264),
    )
    assert model(**tf.Schema(x=field).collator(inputs="x", labels="x", model=model)(ROWS)).loss > 0
    for text, options in (
        (field, {"mask_probability": 0.1}),
        (field.replace(allow_special="all"), {}),
    ):
        with pytest.raises(tf.UsageError, match="50,265 ids"):
            tf.Schema(x=text).collator(inputs="x", labels="x", model=model, **options)


def test_what_is_no_transformers_model_is_refused():
    for model in (torch.nn.Linear(1, 1), "bert"):
        with pytest.raises(tf.UsageError, match="takes a transformers model"):
            classify(model)


@pytest.mark.hub
@pytest.mark.parametrize(("name", "kind", "pad"), [(SMOL, "llama", 2), (GPT2, "gpt2", 50256)])
def test_a_decoders_logits_do_not_depend_on_the_batch(name, kind, pad):
    schema = make_schema(tf.SubwordField.from_pretrained(name))
    model = tiny(
        kind, CLASSIFIER, schema["x"].num_ids, pad_token_id=2 if name == SMOL else None
    ).eval()
    collate = schema.collator(inputs="x") if name == SMOL else classify(model, schema)
    assert model.config.pad_token_id == schema["x"].pad_id == pad
    torch.testing.assert_close(model(**collate(ROWS)).logits[1:], model(**collate(ROWS[1:])).logits)


@pytest.mark.hub
def test_gpt2s_pairs_have_no_type_ids():
    schema = tf.Schema(x=tf.SubwordField.from_pretrained(GPT2, pairs=True))
    batch = schema.collator(inputs="x", return_tensors="np")([{"x": ("a", "b")}])
    theirs = hf.AutoTokenizer.from_pretrained(GPT2)(["a"], ["b"])
    assert {key: value.tolist() for key, value in batch.items()} == dict(theirs)


@pytest.mark.parametrize(
    ("kind", "has_types"), [("bert", True), ("gpt2", False), ("roberta", False)]
)
def test_only_a_model_with_types_gets_type_ids(kind, has_types):
    pairs = built(tf.SubwordField(vocab_size=7, model_type="bpe", pairs=True), ("a", "b"))
    model = tiny(kind, CLASSIFIER, **({"type_vocab_size": 1} if kind == "roberta" else {}))
    batch = tf.Schema(x=pairs).collator(inputs="x", model=model)([{"x": ("a", "b")}])
    assert ("token_type_ids" in batch) == has_types


@pytest.mark.parametrize("kind", ["t5", "bart", "mbart", "m2m_100"])
def test_an_encoder_decoder_trains_with_label_smoothing(kind, tmp_path):
    schema, model = make_schema(), tiny(kind, "Seq2SeqLM").eval()
    collate = schema.collator(inputs="x", labels="z", model=model)
    batch = collate(ROWS)
    own = model(**{key: value for key, value in batch.items() if key != "decoder_input_ids"})
    logits, labels = own.logits.flatten(0, 1), batch["labels"].flatten()
    expected = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1).item()
    args = arguments(
        tmp_path, hf.Seq2SeqTrainingArguments, label_smoothing_factor=0.1, learning_rate=0.01
    )
    trainer = hf.Seq2SeqTrainer(model, args, collate, cache := schema.cache(ROWS))
    assert trainer.evaluate(cache)["eval_loss"] == pytest.approx(expected, abs=1e-5)
    trainer.train()
    assert trainer.evaluate(cache)["eval_loss"] < expected


@pytest.mark.hub
def test_a_base_model_on_chatml_learns_where_a_turn_ends(tmp_path):
    template = ChatField.from_pretrained(SMOL).template
    chat = ChatField.from_pretrained(
        GPT2, template=template, specials=["<|im_start|>", "<|im_end|>"]
    )
    schema, model = tf.Schema(x=chat), tiny("gpt2", vocab_size=50257)
    with pytest.raises(tf.UsageError, match=r"resize_token_embeddings\(50259\)"):
        schema.collator(inputs="x", labels="x", model=model)
    model.resize_token_embeddings(50259, mean_resizing=False)
    schema.collator(inputs="x", labels="x", model=model)
    model.save_pretrained(tmp_path)
    assert hf.GenerationConfig.from_pretrained(tmp_path).eos_token_id == [50258, 50256]


def test_a_new_configs_eos_id_goes_if_it_is_a_word():
    schema, model = make_schema(), tiny("llama", eos_token_id=5)
    schema.collator(inputs="x", labels="x", model=model)
    assert model.config.eos_token_id == model.generation_config.eos_token_id == 3


def test_a_trainer_loses_no_window(tmp_path):
    schema = built(tf.Schema(x=tf.Field(max_length=3, overlap=1), y=tf.LabelField()), *ROWS)
    model = tiny("bert", CLASSIFIER)
    trainer = hf.Trainer(
        model, arguments(tmp_path, remove_unused_columns=False), classify(model, schema)
    )
    with pytest.raises(tf.UsageError, match=r"2 raw rows become 3.*schema\.cache\(rows\)"):
        trainer.predict(ROWS)
    assert len(trainer.predict(schema.cache(ROWS)).predictions) == 3


def test_a_trainer_groups_a_cache_by_length_and_refuses_a_loader(tmp_path):
    schema, model = make_schema(), tiny("bert", CLASSIFIER)
    options = {"data_collator": classify(model, schema), "processing_class": schema}
    args = arguments(tmp_path, train_sampling_strategy="group_by_length", max_steps=1)
    trainer = hf.Trainer(model, args, train_dataset=schema.cache(ROWS), **options)
    assert trainer._get_train_sampler().lengths == [7, 3]
    assert trainer.train().training_loss > 0
    loader = tf.Loader(ROWS, options["data_collator"], batch_size=1)
    with pytest.raises(tf.UsageError, match=r"schema\.cache\(rows\)"):
        hf.Trainer(model, arguments(tmp_path), train_dataset=loader, **options).train()
