"""`CompletionField`: a row starts with its prompt as it is served, and only the rest is learned."""

import json

import chats
import pytest
from helpers import COPIES, plain
from runtimes import in_tokenizers

import textfields as tf

PAIRS = [("one and one:", " two"), ("two and one:", " three or so")]


def words(**options):
    field = tf.CompletionField(tf.Field(bos_token="<s>", eos_token="</s>", **options))
    field.build_vocab(PAIRS)
    return field


def pretrained(folder, spec):
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return tf.SubwordField.from_pretrained(folder, eos_token="</s>", allow_special=[])


def parts(field, pair):
    batch = field.process([pair], return_tensors="np")
    return batch.ids[batch.mask & ~batch.loss_mask].tolist(), batch.ids[batch.loss_mask].tolist()


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_completion_and_eos_are_learned(side):
    field = words(padding_side=side)
    batch, itos = field.process(PAIRS), field.field.vocab.itos
    assert isinstance(batch, tf.PaddedChat) and batch.lengths.tolist() == [6, 8]
    learned = [itos[index] for index in batch.ids[batch.loss_mask]]
    assert learned == ["two", "</s>", "three", "or", "so", "</s>"]
    prompts = field.process_prompts([prompt for prompt, _ in PAIRS])
    assert batch.ids[batch.mask & ~batch.loss_mask].tolist() == prompts.ids.flatten().tolist()
    assert plain(field.process_prompts(PAIRS)) == plain(prompts)


@pytest.mark.parametrize("adds_space", [False, True])
@pytest.mark.parametrize(
    "pair",
    [("t", "he"), ("x:", "a"), ("x:", " a"), ("x ", "a"), ("x\n", "\na"), ("x", ""), ("x", "</s>")],
)
def test_the_completion_is_as_written_after_the_served_prompt(pair, adds_space, tmp_path):
    spec = chats.tokenizer_spec()
    spec["pre_tokenizer"] = spec["pre_tokenizer"] | {"add_prefix_space": adds_space}
    field = tf.CompletionField(pretrained(tmp_path, spec))
    prompt, (*completion, eos) = parts(field, pair)
    assert prompt == field.process_prompts([pair[0]]).ids[0].tolist()
    assert field.decode(completion) == pair[1] and eos == field.field.eos_id
    assert eos not in completion


def test_max_length_cuts_the_end_and_warns_if_nothing_is_left():
    field = words(max_length=6)
    assert [len(part) for part in parts(field, PAIRS[1])] == [4, 2]
    with pytest.warns(UserWarning, match="nothing to learn from, first item .* no room for it"):
        prompt, completion = parts(field, ("one " * 9 + "two", "two"))
    assert len(prompt) == 6 and not completion
    found = tf.report(field, [("one " * 9 + "two", "two")]).to_dict()["outputs"][""]
    assert (found["lengths"]["max"], found["unlearned"]["count"]) == (13, 1)


def test_a_model_s_own_eos_ends_a_completion_and_is_in_the_fingerprint(tmp_path):
    fields = []
    for token in ("</s>", "<|end|>"):
        chats.write_model(tmp_path, eos_token=token)
        fields.append(field := tf.CompletionField(tf.SubwordField.from_pretrained(tmp_path)))
        completion = parts(field, PAIRS[0])[1]
        assert completion[-1] == field.field.vocab[token]
        assert field.decode(completion * 2) == " two"
        assert tf.Schema(x=field).decode([{}], "x", [completion * 2]) == [" two"]
    assert fields[0].fingerprint != fields[1].fingerprint


def test_the_saved_tokenizer_gives_the_prompt_s_ids(tmp_path):
    pytest.importorskip("tokenizers")
    base = tf.SubwordField.from_pretrained(chats.write_model(tmp_path))
    for inner in (base, base.replace(eos_token="</s>")):
        field = tf.CompletionField(inner)
        tf.Schema(x=(("q", "a"), field)).save_pretrained(tmp_path / "out")
        with in_tokenizers(tmp_path / "out") as encode:
            assert encode(["the a"]) == [parts(field, ("the a", "b"))[0]]


def test_it_packs_with_its_loss_mask():
    schema = tf.Schema(text=(("q", "a"), words()))
    batch = schema.process(tf.pack(schema.cache(PAIRS), 16))["text"]
    whole = schema.process(PAIRS)["text"]
    assert batch.ids.shape == (1, 16)
    assert sorted(batch.ids[batch.loss_mask].tolist()) == sorted(
        whole.ids[whole.loss_mask].tolist()
    )


def test_a_schema_serves_without_the_completion_and_decodes():
    schema = tf.Schema(text=((tf.Prompt("{a} and {b}:"), "sum"), words()))
    expected = plain(schema["text"].process_prompts(["two and one:"]))
    for row in ({"a": "two", "b": "one"}, ("two", "one"), ("two", "one", "three")):
        assert plain(schema.process_prompts([row], "text")) == expected
    assert schema.decode([{}], "text", [parts(schema["text"], PAIRS[0])[1]]) == ["two"]


def test_the_field_inside_stays_shared(tmp_path):
    inner = tf.Field(eos_token="</s>")
    schema = tf.Schema(text=(("q", "a"), tf.CompletionField(inner)), q=inner)
    schema.build_vocab(PAIRS)
    for trip in COPIES.values():
        twin = trip(schema, tmp_path)
        assert twin["text"].field is twin["q"] and "three" in twin["q"].vocab


def test_what_cannot_work_is_refused():
    for inner in (tf.Field(truncation_side="left"), tf.SubwordField(vocab_size=9, pairs=True)):
        with pytest.raises(tf.UsageError, match='truncation_side="right", and no pairs'):
            tf.CompletionField(inner)
    with pytest.raises(tf.UsageError, match="eos_token"):
        tf.CompletionField(tf.Field(vocab=["<unk>", "<pad>", "a"])).process([("a", "a")])
    for value in ("ab", ("a", "b", "c"), ("a", None)):
        with pytest.raises(tf.DataError, match=r"item 1 of the batch .* expected"):
            words().process([PAIRS[0], value])
