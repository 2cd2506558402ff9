"""Packed rows give a model the padded loss, or `collator(model=, packed=True)` refuses it."""

import contextlib
import copy

import peft
import pytest
import torch
import transformers as hf
from tiny import tiny
from torch.nn import functional

from textfields import Field, Schema, UsageError, pack

TEXTS = [" ".join(map(str, range(start, start + start % 7 + 2))) for start in range(0, 45, 5)]
APART = [
    "llama",
    "qwen3",
    "gemma3_text",
    "mistral",
    "mixtral",
    "gpt2",
    "gpt_neox",
    "opt",
    "falcon",
    "bert",
]
TOGETHER = ["bloom", "mpt", "lfm2", "qwen3_5_text", "modernbert", "distilbert", "roberta"]
ENCODERS = {"bert", "modernbert", "distilbert", "roberta"}
REFUSAL = (
    "see each other|gets other logits|keep packed sequences apart"  # the last is Qwen3.5's own
)

SCHEMA = Schema(x=Field(eos_token="</s>"))
SCHEMA.build_vocab(TEXTS)
CACHE = SCHEMA.cache(TEXTS)
PACKED = pack(CACHE, 16)


def make(kind, **options):
    return tiny(kind, "MaskedLM" if kind in ENCODERS else "CausalLM", **options)


def collator(model, **options):
    return SCHEMA.collator(inputs="x", labels="x", model=model, packed=True, **options)


@torch.no_grad()
def measure_gap(model, collate):
    """How far a token's logits are, at most, from those that it has when padded."""
    rows = SCHEMA.process(PACKED)["x"]
    padded, packed = (model.eval()(**collate(data)).logits for data in (CACHE, PACKED))
    return (padded[rows.document_ids, rows.position_ids] - packed)[rows.mask].abs().max()


@pytest.mark.parametrize("kind", APART)
def test_a_model_that_keeps_documents_apart_has_the_padded_loss(kind):
    collate = collator(model := make(kind, initializer_range=0.2))
    assert len(PACKED) > 1 and measure_gap(model, collate) < 1e-4
    if kind not in ENCODERS:  # whose loss is not that of the next token
        assert model(**collate(PACKED)).loss.item() == pytest.approx(
            model(**collate(CACHE)).loss.item(), abs=1e-5
        )


@pytest.mark.parametrize("kind", TOGETHER)
def test_any_other_model_is_refused(kind):
    with pytest.raises(UsageError, match=f"({REFUSAL}).*check=False"):
        collator(make(kind))
    if kind != "qwen3_5_text":
        model = make(kind, initializer_range=0.2)
        assert measure_gap(model, collator(model, check=False)) > 1e-3


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", APART + TOGETHER)
def test_the_trial_is_right_in_half_precision(kind, dtype):
    refused = pytest.raises(UsageError, match=REFUSAL)
    with refused if kind in TOGETHER else contextlib.nullcontext():
        collator(make(kind, initializer_range=0.1).to(dtype))


@pytest.mark.hub
def test_a_trained_model_passes_in_half_precision():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert "position_ids" in collator(
        hf.AutoModelForCausalLM.from_pretrained(name, dtype="bfloat16")
    )(PACKED)


def test_the_trial_takes_two_short_passes_and_leaves_no_trace():
    model, shapes = make("gpt2", resid_pdrop=0.5, attn_pdrop=0.5).train(), []
    model.transformer.h[0].eval()
    model.lm_head.register_forward_hook(
        lambda _, __, out: shapes.append((*out.shape[:2], torch.rand(1) < 2))
    )
    modes, weights = [m.training for m in model.modules()], copy.deepcopy(model.state_dict())
    random_state = torch.get_rng_state()
    collator(model)
    assert shapes == [(3, 6, True), (3, 12, True)]
    assert [m.training for m in model.modules()] == modes and torch.get_rng_state().equal(
        random_state
    )
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert all(weight.grad is None for weight in model.parameters())


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        store = (tmp_path_factory.mktemp("group") / "store").as_uri()
        torch.distributed.init_process_group("gloo", store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def lora(model):
    options = {"target_modules": "all-linear", "lora_dropout": 0.5, "init_lora_weights": False}
    return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **options))


DDP = torch.nn.parallel.DistributedDataParallel


@pytest.mark.parametrize("wrap", [lora, DDP, lambda model: torch.compile(DDP(lora(model)))])
def test_the_trial_sees_through_wrappers(wrap, group):
    collator(wrap(model := make("llama")))
    assert model.config.pad_token_id == model.generation_config.pad_token_id == 1
    with pytest.raises(UsageError, match="see each other"):
        collator(wrap(make("bloom")))


@pytest.mark.parametrize(
    ("kind", "head", "message"),
    [
        ("llama", "SequenceClassification", "logits for each token"),
        ("t5", "Seq2SeqLM", "failed on a trial"),
    ],
)
def test_a_model_without_logits_for_the_rows_tokens_is_refused(kind, head, message):
    with pytest.raises(UsageError, match=message):
        SCHEMA.collator(inputs="x", model=tiny(kind, head, pad_token_id=1), packed=True)


def attend(q, k, v, causal=False, softmax_scale=None, **_):
    """Stands for flash_attn_func, on the CPU."""
    q, k, v = (x.transpose(-2, -3) for x in (q, k, v))
    return functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal, scale=softmax_scale
    ).transpose(-2, -3)


def attend_within(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q,
    max_seqlen_k,
    causal=False,
    softmax_scale=None,
    **_,
):
    """Stands for flash_attn_varlen_func, and is as strict with its arguments."""
    lengths = cu_seqlens_q.diff().tolist()
    assert cu_seqlens_q.dtype == torch.int32 and cu_seqlens_q.equal(cu_seqlens_k)
    assert max_seqlen_q == max_seqlen_k == max(lengths) and type(max_seqlen_q) is int
    parts = zip(*(x.split(lengths) for x in (q, k, v)), strict=True)
    return torch.cat([attend(*part, causal, softmax_scale) for part in parts])


@torch.no_grad()
def test_flash_attention_has_sdpas_loss(monkeypatch):
    flash = hf.modeling_flash_attention_utils
    kernels = (attend, attend_within, None, flash._pad_input, flash._unpad_input)
    monkeypatch.setattr(flash, "_lazy_imports", lambda *_, **__: kernels)
    model = make("llama", initializer_range=0.5).eval()
    expected = model(**collator(model)(CACHE)).loss.item()
    model.config._attn_implementation = "flash_attention_2"
    batch = collator(model)(PACKED)
    assert len(batch["input_ids"]) > 1
    assert model(**batch).loss.item() == pytest.approx(expected, abs=1e-5)
    without = {key: value for key, value in batch.items() if not key.endswith(("_q", "_k"))}
    assert model(**without).loss.item() != pytest.approx(expected, abs=1e-2)
