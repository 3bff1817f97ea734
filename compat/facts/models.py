"""What a model's config says about its attention."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from compat.facts import table

DTYPES = {
    **dict.fromkeys(["float32", "fp32", "float"], "float32"),
    **dict.fromkeys(["float16", "fp16", "half"], "float16"),
    **dict.fromkeys(["bfloat16", "bf16"], "bfloat16"),
}
_DECIMAL = re.compile(r"[0-9]{1,12}(\.[0-9]+)?")
_NESTED = ("thinker_config", "text_config", "llm_config", "language_config", "decoder")
_HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads")
_WIDTH = ("hidden_size", "n_embd", "n_embed", "d_model", "dim")
_KV_HEADS = ("num_key_value_heads", "num_kv_heads", "n_head_kv", "kv_n_heads")
_DROPOUT = ("attention_dropout", "attn_pdrop", "attention_probs_dropout_prob")


@dataclass(frozen=True)
class Model:
    """`model_types` has the outer type first and, for a composite model, the text model's last."""

    name: str
    model_types: tuple[str, ...]
    head_dim: int | None = None
    uneven: bool = False
    features: frozenset[str] = frozenset()
    dtype: str | None = None
    remote_code: bool = False
    rope_type: str | None = None

    @property
    def family(self) -> str:
        """Its name among the known defects."""
        kind = self.model_types[-1]
        if kind == "falcon" and "alibi" in self.features:
            return "falcon-alibi"
        return next((name for name, row in families().items() if row["model_type"] == kind), kind)

    def is_listed(self, key: str) -> bool:
        return not set(table("models")[key]).isdisjoint(self.model_types)


def dtype_named(name: object) -> str | None:
    return DTYPES.get(str(name).strip().lower().removeprefix("torch."))


def families() -> dict[str, Any]:
    return dict(table("models")["families"])


def from_config(name: str, config: Mapping[str, Any]) -> Model:
    levels = [config]
    for key in _NESTED:
        if isinstance(levels[-1].get(key), Mapping):
            levels.append(levels[-1][key])
    types = tuple(
        dict.fromkeys(str(each["model_type"]) for each in levels if each.get("model_type"))
    )
    text = {**table("models")["defaults"].get(types[-1], {}), **levels[-1]}
    if isinstance(text.get("attn_config"), Mapping):  # MPT and DBRX
        text.update(text["attn_config"])
    head_dim = _head_dim(text)
    dtypes = (dtype_named(each.get(key)) for each in levels for key in ("dtype", "torch_dtype"))
    rope = text.get("rope_scaling")
    needs = {
        "sliding_window": _has_window(text),
        "softcap": _number(text, "attn_logit_softcapping"),
        "alibi": _has_alibi(types[-1], text),
        "sinks": not set(table("models")["sinks"]).isdisjoint(types),
        "gqa": _has_grouped_heads(text),
        "dropout": _number(text, *_DROPOUT),
    }
    return Model(
        name=name,
        model_types=types,
        head_dim=head_dim,
        uneven=_number(text, "v_head_dim") not in (0, head_dim),
        features=frozenset(feature for feature, needed in needs.items() if needed),
        dtype=next(filter(None, dtypes), None),
        remote_code=bool(config.get("auto_map")),
        rope_type=str(rope.get("rope_type", rope.get("type")))
        if isinstance(rope, Mapping)
        else None,
    )


def _number(config: Mapping[str, Any], *keys: str) -> float:
    """The first of these that is a positive number, else 0."""
    values: list[Any] = [config.get(key) for key in keys]
    values = [float(v) if isinstance(v, str) and _DECIMAL.fullmatch(v) else v for v in values]
    return next((v for v in values if type(v) in (int, float) and 0 < v < 2**40), 0)


def _head_dim(text: Mapping[str, Any]) -> int | None:
    """The largest of any layer, since one path must serve them all."""
    heads = _number(text, *_HEADS)
    usual = (
        _number(text, "qk_nope_head_dim")
        and _number(text, "qk_nope_head_dim") + _number(text, "qk_rope_head_dim")
    ) or _number(text, "head_dim", "kv_channels", "d_kv", "attention_head_dim")
    layers = text.get("per_layer_config")
    others = [
        _number(layer, "head_dim")
        for layer in (layers.values() if isinstance(layers, Mapping) else ())
        if isinstance(layer, Mapping)
    ]
    usual = usual or (heads and _number(text, *_WIDTH) // heads)
    return int(max(usual, *(others or [_number(text, "global_head_dim")]))) or None


def _has_window(text: Mapping[str, Any]) -> bool:
    window, layers = _number(text, "sliding_window"), text.get("layer_types")
    if isinstance(layers, list) and "sliding_attention" not in layers:
        return False
    longest = _number(text, "max_position_embeddings") or window + 1
    return text.get("use_sliding_window") is not False and 0 < window < longest


def _has_alibi(model_type: str, text: Mapping[str, Any]) -> bool:
    if model_type == "baichuan":
        # No key says so: the 7B models use rotary positions, and the wider 13B ones use ALiBi.
        first_7b = text.get("architectures") == ["BaiChuanForCausalLM"]
        return not first_7b and text.get("hidden_size") != 4096
    return (
        bool(text.get("alibi") or text.get("use_alibi"))
        or text.get("position_embedding_type") == "alibi"
    )


def _has_grouped_heads(text: Mapping[str, Any]) -> bool:
    if text.get("multi_query") or text.get("multi_query_attention"):
        return True
    return 0 < _number(text, *_KV_HEADS) < _number(text, *_HEADS)
