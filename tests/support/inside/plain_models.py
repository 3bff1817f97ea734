"""The classic decoders in plain float64 torch, with no transformers."""

import math

import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from compat_harness.models.families import WEIGHTS

HEADS, HEAD, LENGTH = 4, 16, 24
STEPS = torch.arange(2 * LENGTH).reshape(2, LENGTH)
TOKENS = (STEPS**3 * 31 + STEPS * 1009 + 17) % 7919 % 93 + 3
POSITIONS = torch.arange(LENGTH)
SLOPES = 2.0 ** (-8 * torch.arange(1, HEADS + 1) / HEADS)


def rates(width=HEAD, base=10000):
    return base ** -(torch.arange(0, width, 2).double() / width)


def yarn(factor, context, whole_steps=False):
    """The rotary rates, and the gain of queries and keys."""
    low, high = (
        HEAD * math.log(context / (n * 2 * math.pi)) / (2 * math.log(10000)) for n in (32, 1)
    )
    if whole_steps:
        low, high = math.floor(low), math.ceil(high)
    low = max(low, 0)
    slow = ((torch.arange(HEAD // 2) - low) / (high - low)).clamp(0, 1)
    return rates() * (1 - slow + slow / factor), 0.1 * math.log(factor) + 1


def stretched(scaling):
    """The rotary rates and the gain that a config's rope_scaling asks for."""
    if not scaling:
        return rates(), 1.0
    factor, context = scaling["factor"], scaling["original_max_position_embeddings"]
    if scaling.get("type") == "yarn":
        return yarn(factor, context, whole_steps=True)
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    fast = ((context * rates() / (2 * math.pi) - low) / (high - low)).clamp(0, 1)
    return rates() * (fast + (1 - fast) / factor), 1.0


def rotate(x, width=HEAD, turns=None):
    angles = POSITIONS[:, None, None] * (rates(width) if turns is None else turns)
    first, second = x[..., :width].chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin, x[..., width:]], -1)


def heads(x):
    return x.unflatten(-1, (-1, HEAD))


def gelu_tanh(x):
    return F.gelu(x, approximate="tanh")


class Model:
    def __init__(self, family, without=None):
        self.config = family.config
        self.weights = {
            name: tensor.double().requires_grad_()
            for name, tensor in load_file(family.folder / WEIGHTS).items()
        }
        self.without = without

    def linear(self, name, x):
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name, x):
        weight, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        if bias is not None:
            return F.layer_norm(x, weight.shape, weight, bias, 1e-5)
        gain = weight + self.config["model_type"].startswith("gemma")
        epsilon = self.config.get("rms_norm_eps", 1e-5)
        return x / (x.square().mean(-1, keepdim=True) + epsilon).sqrt() * gain

    def attend(
        self, q, k, v, scale=HEAD**-0.5, window=None, softcap=None, alibi=0.0, sinks=None,
        bias=0.0, causal=True,
    ):  # fmt: skip
        k, v = (part.repeat_interleave(HEADS // part.shape[2], 2) for part in (k, v))
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * scale + bias
        distance = POSITIONS[:, None] - POSITIONS
        if softcap and self.without != "softcap":
            scores = softcap * torch.tanh(scores / softcap)
        if self.without != "alibi":
            scores = scores - alibi * SLOPES[:, None, None] * distance
        hidden = (distance < 0) & causal
        if window and self.without != "sliding_window":
            hidden |= distance >= window
        scores = scores.masked_fill(hidden, -math.inf)
        total = scores.logsumexp(-1, keepdim=True)
        if sinks is not None and self.without != "sinks":
            total = torch.logaddexp(total, sinks[:, None, None])
        shares = (scores - total).exp()
        return torch.einsum("bhqk,bkhd->bqhd", shares, v).flatten(2)

    def llama_attention(self, at, x, turns=None, **options):
        if f"{at}.qkv_proj.weight" in self.weights:
            q, k, v = heads(self.linear(f"{at}.qkv_proj", x)).split([4, 2, 2], 2)
        else:
            q, k, v = (heads(self.linear(f"{at}.{part}_proj", x)) for part in "qkv")
        if f"{at}.q_norm.weight" in self.weights:
            q, k = self.norm(f"{at}.q_norm", q), self.norm(f"{at}.k_norm", k)
        q, k = rotate(q, turns=turns), rotate(k, turns=turns)
        return self.linear(f"{at}.o_proj", self.attend(q, k, v, **options))

    def gated(self, at, x, act=F.silu, names=("gate_proj", "up_proj", "down_proj")):
        gate, up, down = (f"{at}.{name}" for name in names)
        return self.linear(down, act(self.linear(gate, x)) * self.linear(up, x))

    def llama_mlp(self, at, x):
        kind = self.config["model_type"]
        if kind == "phi3":
            gate, up = self.linear(f"{at}.mlp.gate_up_proj", x).chunk(2, -1)
            return self.linear(f"{at}.mlp.down_proj", F.silu(gate) * up)
        if kind == "starcoder2":
            return self.linear(f"{at}.mlp.c_proj", gelu_tanh(self.linear(f"{at}.mlp.c_fc", x)))
        if kind == "mixtral":
            at = f"{at}.block_sparse_moe"
            shares = self.linear(f"{at}.gate", x).softmax(-1)
            return sum(
                shares[..., [n]] * self.gated(f"{at}.experts.{n}", x, names=("w1", "w3", "w2"))
                for n in range(2)
            )
        return self.gated(f"{at}.mlp", x)

    def head(self, x, embeddings):
        untied = self.weights.get("lm_head.weight", self.weights.get("embed_out.weight"))
        return x @ (embeddings if untied is None else untied).T

    def llama(self):
        embeddings = self.weights["model.embed_tokens.weight"]
        x, window = embeddings[TOKENS], self.config.get("sliding_window")
        turns, gain = stretched(self.config.get("rope_scaling"))
        options = {"window": window, "turns": turns, "scale": gain**2 * HEAD**-0.5}
        for at in ("model.layers.0", "model.layers.1"):
            normed = self.norm(f"{at}.input_layernorm", x)
            x = x + self.llama_attention(f"{at}.self_attn", normed, **options)
            x = x + self.llama_mlp(at, self.norm(f"{at}.post_attention_layernorm", x))
        return self.head(self.norm("model.norm", x), embeddings)

    mistral = qwen2 = qwen3 = phi3 = starcoder2 = mixtral = llama

    def gemma2(self):
        embeddings, config = self.weights["model.embed_tokens.weight"], self.config
        x = embeddings[TOKENS] * math.sqrt(HEADS * HEAD)
        for at, window in (("model.layers.0", config["sliding_window"]), ("model.layers.1", None)):
            attended = self.llama_attention(
                f"{at}.self_attn",
                self.norm(f"{at}.input_layernorm", x),
                scale=config["query_pre_attn_scalar"] ** -0.5,
                window=window,
                turns=rates(base=config.get("rope_local_base_freq", 10000) if window else 10000),
                softcap=config["attn_logit_softcapping"],
            )
            x = x + self.norm(f"{at}.post_attention_layernorm", attended)
            fed = self.gated(
                f"{at}.mlp", self.norm(f"{at}.pre_feedforward_layernorm", x), gelu_tanh
            )
            x = x + self.norm(f"{at}.post_feedforward_layernorm", fed)
        cap = config["final_logit_softcapping"]
        logits = self.head(self.norm("model.norm", x), embeddings)
        return cap * torch.tanh(logits / cap) if cap else logits

    gemma3_text = gemma2

    def fused_heads(self, at, x):
        return self.linear(f"{at}.query_key_value", x).unflatten(-1, (HEADS, 3, HEAD)).unbind(3)

    def dense_mlp(self, at, x, act=F.gelu):
        return self.linear(
            f"{at}.mlp.dense_4h_to_h", act(self.linear(f"{at}.mlp.dense_h_to_4h", x))
        )

    def falcon(self):
        embeddings = self.weights["transformer.word_embeddings.weight"]
        x, is_bloom = embeddings[TOKENS], self.config["model_type"] == "bloom"
        if is_bloom:
            x = self.norm("transformer.word_embeddings_layernorm", x)
        for at in ("transformer.h.0", "transformer.h.1"):
            normed, attention = self.norm(f"{at}.input_layernorm", x), f"{at}.self_attention"
            if self.config.get("parallel_attn"):
                fused = heads(self.linear(f"{attention}.query_key_value", normed))
                q, k, v = fused.split([HEADS, 1, 1], 2)
                attended = self.attend(rotate(q), rotate(k), v)
                x = x + self.linear(f"{attention}.dense", attended) + self.dense_mlp(at, normed)
                continue
            # Falcon scales its ALiBi bias along with the scores; BLOOM does not.
            strength = 1.0 if is_bloom else HEAD**-0.5
            attended = self.attend(*self.fused_heads(attention, normed), alibi=strength)
            x = x + self.linear(f"{attention}.dense", attended)
            normed = self.norm(f"{at}.post_attention_layernorm", x)
            x = x + self.dense_mlp(at, normed, gelu_tanh if is_bloom else F.gelu)
        return self.head(self.norm("transformer.ln_f", x), embeddings)

    bloom = falcon

    def gpt_neox(self):
        embeddings = self.weights["gpt_neox.embed_in.weight"]
        x, width = embeddings[TOKENS], int(HEAD * self.config["rotary_pct"])
        for at in ("gpt_neox.layers.0", "gpt_neox.layers.1"):
            q, k, v = self.fused_heads(f"{at}.attention", self.norm(f"{at}.input_layernorm", x))
            attended = self.attend(rotate(q, width), rotate(k, width), v)
            fed = self.dense_mlp(at, self.norm(f"{at}.post_attention_layernorm", x))
            x = x + self.linear(f"{at}.attention.dense", attended) + fed
        return self.head(self.norm("gpt_neox.final_layer_norm", x), embeddings)

    def gpt2(self):
        def conv(name, x):
            return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

        embeddings = self.weights["transformer.wte.weight"]
        x = embeddings[TOKENS] + self.weights["transformer.wpe.weight"][POSITIONS]
        for at in ("transformer.h.0", "transformer.h.1"):
            fused = heads(conv(f"{at}.attn.c_attn", self.norm(f"{at}.ln_1", x)))
            x = x + conv(f"{at}.attn.c_proj", self.attend(*fused.chunk(3, 2)))
            inner = conv(f"{at}.mlp.c_fc", self.norm(f"{at}.ln_2", x))
            x = x + conv(f"{at}.mlp.c_proj", gelu_tanh(inner))
        return self.head(self.norm("transformer.ln_f", x), embeddings)

    def logits(self):
        return getattr(self, self.config["model_type"])()
