"""torch is imported only when a tensor is needed, and learns of our classes whenever it is."""

import pytest
import safetensors.torch
import torch
from helpers import built, script

import textfields as tf
from textfields import Field, Step, attach


def test_serving_numpy_never_imports_torch_and_a_later_import_learns_our_classes(tmp_path):
    rows = [{"text": "a a b", "label": "x", "id": 1}, {"text": "a", "label": "y", "id": 2}]
    schema = tf.Schema(text=tf.Field(), label=tf.LabelField(), id=tf.RawField())
    schema.build_vocab(rows)
    schema.save(tmp_path / "schema.safetensors")
    schema["text"].save(tmp_path / "field.safetensors")
    torch.save(schema["text"], tmp_path / "field.pt")
    (tmp_path / "text.txt").write_text("b a\n")
    code = f"""
        import contextlib, sys
        import textfields as tf
        from textfields._cli import main

        field = tf.Field.load("field.safetensors")
        ids = field.process(["b a"], return_tensors="np").ids
        print(ids.tolist(), field.decode(ids))
        schema = tf.Schema.load("schema.safetensors")
        print(schema.collator(return_tensors="np")({rows})["label"].tolist())
        main(["encode", "field.safetensors", "text.txt"])
        with contextlib.redirect_stdout(None):
            assert main(["--help"]) == 0
        print("torch" in sys.modules)
        print(field.process(["b a"]).ids)

        import torch
        padded = torch.load("field.pt").process(["b a"])
        print(torch.utils._pytree.tree_leaves(tf.Batch(text=padded))[0])
    """
    printed = script(tmp_path, code).splitlines()
    assert printed == ["[[3, 2]] ['b a']", "[0, 1]", "[3, 2]", "False", *["tensor([[3, 2]])"] * 2]


@pytest.mark.parametrize(
    "start",
    [
        "import torch, textfields",
        "sys.modules['wrapt'] = None; import textfields, torch",
    ],
)
def test_torch_knows_our_classes_if_it_came_first_or_there_is_no_import_hook(tmp_path, start):
    torch.save(built(tf.Field(), "a a b"), tmp_path / "field.pt")
    code = f"""
        import sys
        {start}
        padded = torch.load("field.pt").process(["b a"])
        print(torch.utils._pytree.tree_leaves(textfields.Batch(text=padded))[0])
    """
    assert script(tmp_path, code) == "tensor([[3, 2]])\n"


def test_serving_without_torch(tmp_path):
    field = built(Field("words", normalize=Step("nfkc")), "a b")
    field.save(tmp_path / "f.safetensors")
    field.save(tmp_path / "f.pt")
    model = attach(torch.nn.Linear(1, 1), field)
    safetensors.torch.save_file(
        {k: v.bfloat16() for k, v in model.state_dict().items()}, tmp_path / "m"
    )
    code = """
        import sys
        for name in ("torch", "cloudpickle", "sentencepiece", "tqdm"):
            sys.modules[name] = None
        from textfields import Field, TextFieldsError
        for name in ("f.safetensors", "m"):
            print(repr(Field.load(name).process(["b a!"], return_tensors="np").ids))
        for call in (lambda: Field.load("m").process(["a"]), lambda: Field.load("f.pt")):
            try:
                call()
            except TextFieldsError as error:
                print(error)
    """
    lines = script(tmp_path, code).splitlines()
    assert lines[:2] == ["array([[3, 2, 0]])"] * 2
    assert 'return_tensors="np"' in lines[2] and ".safetensors" in lines[3]
