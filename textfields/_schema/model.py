"""Reading a transformers model once, for a flat collator: its config, and whether it takes packed rows."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from .._arrays.outputs import as_tensors
from .._arrays.ragged import Array
from .._fields.base import BaseField
from .._fields.classes import ClassField
from .._fields.lists import ListField
from .._fields.wrapper import unwrap
from .._subwords import has_token_types
from .._utils.errors import UsageError, describe, excerpt, listing
from .._utils.optional import is_tensor, torch

# The children of wrappers to leave out: DDP would wait for other ranks, and torch.compile would compile.
_WRAPPED = (["module"], ["_orig_mod"])
_TRIAL_LENGTH = 6
_UNPACK = (
    "Train on the cache without pack, and leave out packed=True. To pack anyway, pass check=False."
)


class ModelNeeds(TypedDict, total=False):
    """What a model's batches must have. It is plain data, since a collator is pickled."""

    has_types: bool
    decoder_start: int | None  # None stands for each row's last token, which is mBART's language


def describe_packing(position_ids: Array, with_edges: bool = True) -> dict[str, Any]:
    """The keys that tell a model where the documents of packed rows are.

    transformers finds them from the positions, but only with no mask and no cache. Flash attention
    needs their edges, counted through the whole batch.
    """
    edges = np.flatnonzero(np.append(position_ids, 0) == 0).astype(np.int32)
    longest = int(np.diff(edges).max(initial=0))
    flash: dict[str, Any] = dict.fromkeys(("cu_seq_lens_q", "cu_seq_lens_k"), edges)
    flash |= dict.fromkeys(("max_length_q", "max_length_k"), longest)
    return {"position_ids": position_ids, "use_cache": False, **(flash if with_edges else {})}


def read_model(
    model: Any, inputs: BaseField, labels: BaseField | None, masks: bool, packed: bool, check: bool
) -> ModelNeeds:
    """Check a model against the fields, and only then fill in its config."""
    while [name for name, _ in getattr(model, "named_children", list)()] in _WRAPPED:
        model = next(model.children())
    if not hasattr(model, "get_input_embeddings"):
        raise UsageError(
            f"model= takes a transformers model; got {excerpt(model)}.",
            hint="For a model of your own, leave it out, and for packed rows pass check=False.",
        )
    source: Any = unwrap(inputs)
    has_decoder = model.config.is_encoder_decoder and hasattr(labels, "num_ids")
    target: Any = labels if has_decoder else source
    # The label of a list of texts chooses among them, and the config has no part in that.
    has_classes = isinstance(labels, ClassField) and not isinstance(inputs, ListField)
    names = [str(label) for label in getattr(labels, "classes", ())] if has_classes else []
    if check:
        _check_sizes(model, source, target, masks)
        _check_labels(model.config, names)
    if check and packed:
        _try_packing(model, source.num_ids)
    needs = ModelNeeds(has_types=has_token_types(model.config.get_text_config().to_dict()))
    if has_decoder:
        needs["decoder_start"] = _find_decoder_start(model)
    keeps_names = _are_ids(names) and _list_names(
        model.config
    )  # as 0 and 1 for a trained classifier
    if len(names) == model.config.num_labels and not keeps_names:
        model.config.id2label = dict(enumerate(names))
        model.config.label2id = {name: index for index, name in enumerate(names)}
    _fill_in_ids(model, target)
    return needs


def _check_sizes(model: Any, source: Any, target: Any, masks: bool) -> None:
    sizes = [
        getattr(model.get_input_embeddings(), "num_embeddings", None),
        getattr(model.get_output_embeddings(), "out_features", None),
    ]
    for field, size in zip((source, target), sizes, strict=True):
        # bart-large-cnn has no row for its mask token, which only masking would give.
        extra = range(size, getattr(field, "num_ids", 0)) if size else ()
        unused = field._token_info().unused_ids if extra and not masks else ()
        if any(index not in unused for index in extra):
            raise UsageError(
                f"The field has {field.num_ids:,} ids, and the model's embedding has {size:,} rows. Is "
                "the tokenizer this model's own?",
                hint=f"If you added tokens, call model.resize_token_embeddings({field.num_ids}) first.",
            )
    pad = getattr(source, "pad_id", None)
    for name, module in model.named_modules():  # RoBERTa counts positions from its pad id
        if (
            "position" in name
            and pad is not None
            and getattr(module, "padding_idx", None) not in (None, pad)
        ):
            raise UsageError(
                f"The field pads with id {pad}, and the model's positions depend on its own pad id, "
                f"{module.padding_idx}.",
                hint=f"Use the model's pad_token=, or make the model with pad_token_id={pad}.",
            )


def _list_names(config: Any) -> list[str]:
    """A config's labels in id order, unless they are only transformers' placeholders."""
    names = [str(name) for _, name in sorted(config.id2label.items())]
    return [] if _are_ids([name.removeprefix("LABEL_") for name in names]) else names


def _are_ids(names: list[str]) -> bool:
    return names == [str(index) for index in range(len(names))]


def _check_labels(config: Any, names: list[str]) -> None:
    if names and len(names) != config.num_labels:
        raise UsageError(
            f"The field has {len(names):,} classes, and the model has {config.num_labels:,} labels.",
            hint=f"Make the model with num_labels={len(names)}, and to replace a trained head also "
            "ignore_mismatched_sizes=True. Or make the field with classes=model.config.label2id.",
        )
    if not _are_ids(names) and _list_names(config) not in ([], names):
        raise UsageError(
            f"The field's classes are {listing(names)}, and the model's labels are "
            f"{listing(_list_names(config))}.",
            hint="To keep the model's, make the field with classes=model.config.label2id. To rename "
            "them, make the model with id2label=dict(enumerate(field.classes)).",
        )


def _fill_in_ids(model: Any, field: Any) -> None:
    """Set the pad, bos and eos ids that the field has. A Trainer does so only for its own tokenizers."""
    pad, bos, eos = (getattr(field, f"{role}_id", None) for role in ("pad", "bos", "eos"))
    stops = list(getattr(field, "stop_ids", () if eos is None else [eos]))
    generation = getattr(model, "generation_config", None)
    for config in filter(None, (model.config, model.config.get_text_config(), generation)):
        own = np.ravel(getattr(config, "eos_token_id", [])).tolist()
        # A config made from scratch has another tokenizer's ids, which may be words in this one.
        kept = [index for index in own if stops and index in field._token_info().special_ids]
        ends = list(dict.fromkeys(stops + kept)) if config is generation else kept or stops[:1]
        ids = {"pad": pad, "bos": bos, "eos": ends[0] if len(ends) == 1 else ends or None}
        for role, value in ids.items():
            if value is not None:
                setattr(config, f"{role}_token_id", value)


def _find_decoder_start(model: Any) -> int | None:
    start = getattr(model.config, "decoder_start_token_id", None)
    if model.config.model_type in ("mbart", "plbart"):
        return None
    if start is None:
        raise UsageError(
            "The model's config has no decoder_start_token_id.",
            hint="Set it first, as in model.config.decoder_start_token_id = field.pad_id.",
        )
    return int(start)


def _try_packing(model: Any, num_ids: int) -> None:
    """Refuse a model in which packed documents do not get the logits that they get alone.

    Half precision rounds a packed row and a lone one differently, by more than a small leak. So a leak
    is looked for within one pass, where a document must get the same after either of two others.
    """
    length = _TRIAL_LENGTH
    documents = (num_ids // 8 + np.arange(3 * length).reshape(3, length)) % num_ids
    order = np.array([[0, 1], [2, 1], [0, 1]])  # the repeated row shows what rounding does
    lone = {"input_ids": documents, "attention_mask": np.ones_like(documents), "use_cache": False}
    rows = {"input_ids": documents[order].reshape(3, -1)}
    rows |= describe_packing(np.tile(np.arange(length), (3, 2)))
    alone, together = (_compute_logits(model, batch) for batch in (lone, rows))
    first, other, again = together[:, length:]
    spread = (alone - alone.mean((0, 1))).abs().mean()
    leak = min((other - first).abs().max(), (other - again).abs().max())
    drift = (together - alone[order].flatten(1, 2)).abs().mean()
    if leak > 4 * (first - again).abs().max() + 1e-5 * spread:
        raise UsageError("In this model, packed documents see each other.", hint=_UNPACK)
    if not drift <= 0.2 * spread:
        raise UsageError(
            "In this model, a packed document gets other logits than it gets alone, as when positions "
            "do not start at 0.",
            hint=_UNPACK,
        )


def _compute_logits(model: Any, batch: Mapping[str, Any]) -> Any:
    """One forward pass without dropout, which leaves the model's mode and the random state alone."""
    device = next(model.get_input_embeddings().parameters()).device
    moved = {k: v.to(device) if is_tensor(v) else v for k, v in as_tensors(batch).items()}
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.no_grad(), torch.random.fork_rng([]):
            logits = model.eval()(**moved, return_dict=True)[0]
    except Exception as error:
        is_flash = "flash" in str(getattr(model.config, "_attn_implementation", ""))
        fix = "For flash attention, first put it on its GPU in half precision. Or else: " * is_flash
        reason = f"The model failed on a trial of packed rows ({describe(error)})."
        raise UsageError(reason, hint=fix + _UNPACK) from error
    finally:
        for module, is_training in modes.items():
            module.training = is_training
    if logits.ndim != 3 or logits.shape[:2] != batch["input_ids"].shape:
        raise UsageError("Packed rows need a model that gives logits for each token.", hint=_UNPACK)
    return logits.float()
