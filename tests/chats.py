"""A small chat model's files, and conversations for it."""

import json
import tempfile
from pathlib import Path

import numpy as np

from textfields.chat import ChatField

SPECIALS = ["<s>", "</s>", "<pad>", "<|start|>", "<|end|>"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
# It writes tools, calls and reasoning. Like Qwen 3's, it drops the reasoning of earlier turns.
THINKING = (
    "{% if tools %}<|start|>tools\n{{ tools | tojson }}<|end|>\n{% endif %}"
    "{% for m in messages if m.role != 'developer' %}<|start|>{{ m.role }}\n"
    "{% if loop.last and m.reasoning_content %}({{ m.reasoning_content }}){% endif %}"
    "{{ m.content or '' }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
# Byte-level tokenizers spell each byte as a printable character.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = [*map(chr, _PRINTABLE), *map(chr, range(256, 256 + 256 - len(_PRINTABLE)))]
_MERGES = [("Ċ", "Ċ"), ("Ġ", "a"), ("h", "e"), ("t", "he"), ("e", "r")]


def chat(*texts, system=None):
    """Messages in which the user and the assistant take turns."""
    messages = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]
    return messages if system is None else [{"role": "system", "content": system}, *messages]


CHATS = [
    chat("Hi", "Hello there"),
    chat("Where?", "à São Paulo", "And then?", "Home", system="Be brief."),
    chat("Say <|fin|>", "the end"),
    chat("1 + 1", "2"),
    chat("A longer question about a cat", "A longer answer about the cat on a mat"),
]


def tokenizer_spec(specials=SPECIALS, ordinary=(), **flags):
    """A byte-level BPE, with these special and ordinary added tokens."""
    tokens = [*_BYTES, *map("".join, _MERGES)]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | flags
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": token, "special": token in specials} | flags
            for index, token in enumerate([*specials, *ordinary], len(tokens))
        ],
        "pre_tokenizer": byte_level | {"use_regex": False},
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": _MERGES,
        },
    }


def write_model(folder, template=TEMPLATE, spec=None, **config):
    """Write the files that `from_pretrained` reads."""
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    config = tokens | {"chat_template": template} | config
    Path(folder, "tokenizer.json").write_text(json.dumps(spec or tokenizer_spec()))
    Path(folder, "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def chat_field(template=TEMPLATE, spec=None, config=(), **options):
    with tempfile.TemporaryDirectory() as folder:
        return ChatField.from_pretrained(
            write_model(folder, template, spec, **dict(config)), **options
        )


def call(name="weather", number=1, **arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def tool(name, *parameters):
    properties = {key: {"type": "string", "description": f"The {key}"} for key in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    function = {"name": name, "description": "Is 1 < 2?", "parameters": schema}
    return {"type": "function", "function": function}


def calling(*calls, results=("Sunny", "Windy")):
    """A question, the assistant's calls, their results and the answer."""
    messages = [*chat("Tell me"), {"role": "assistant", "content": None, "tool_calls": list(calls)}]
    for one, result in zip(calls, results, strict=False):
        name = one["function"]["name"]
        messages += [{"role": "tool", "tool_call_id": one["id"], "name": name, "content": result}]
    return [*messages, {"role": "assistant", "content": "Go outside"}]


def learned_turns(field, conversation):
    """For each run of tokens that the loss mask covers, the ids before it in its row, and its own."""
    batch, turns = field.process([conversation], return_tensors="np"), []
    for ids, mask in zip(batch.ids.tolist(), batch.loss_mask.tolist(), strict=True):
        edges = np.flatnonzero(np.diff([0, *mask, 0]))
        turns += [(ids[:a], ids[a:b]) for a, b in zip(edges[::2], edges[1::2], strict=True)]
    return turns


def learned_texts(field, conversation):
    return [field.decode(ids, stop_at_eos=False) for _, ids in learned_turns(field, conversation)]


SMOLLM2_CHAT = chat("Add 12 and 3.", "15 \U0001f600", "Où?", "Là", system="Be brief.")
SMOLLM2_IDS = [
    *(1, 9690, 198, 6077, 5453, 30, 2, 198),
    *(1, 4093, 198, 7684, 216, 33, 34, 284, 216, 35, 30, 2, 198),
    *(1, 520, 9531, 198, 33, 37, 40303, 218, 2, 198),
    *(1, 4093, 198, 63, 45586, 47, 2, 198),
    *(1, 520, 9531, 198, 60, 16739, 2, 198),
]
