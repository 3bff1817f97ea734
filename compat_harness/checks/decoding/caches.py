"""The variants of the `decoding` check that fill or use the cache in another way than usual.

In each, the model is made to give a fixed answer, and its scores are held against a full pass.
A tiny checkpoint has a sliding window of 8, and the lengths here are chosen to cross it.
"""

from __future__ import annotations

from typing import Any

import torch
import transformers
from torch import Tensor

from compat_harness import adapters
from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks.decoding.conversation import Conversation
from compat_harness.measure import generation
from compat_harness.measure.bench import Bench
from compat_harness.models.tasks.text import PER_TOKEN_INPUTS

_FIRST_ANSWER = 2  # tokens that the first turn generates
_SECOND_PROMPT = 5  # tokens that the second turn adds at once
_SECOND_ANSWER = 2


def static(bench: Bench, case: Case) -> Outcome:
    """Decode on a cache that is allocated once, at its full length."""
    talk = Conversation(bench, case, prompt_length=7, answer_length=4)
    if not adapters.takes_static_cache(talk.model):
        return Outcome(Status.UNSUPPORTED, "this model does not declare a static cache")
    scores = generation.dictated_scores(
        talk.model, talk.prompt, talk.answer, cache_implementation="static"
    )
    return talk.judge("scores on a static cache", scores)


def embeds(bench: Bench, case: Case) -> Outcome:
    """Decode from the prompt's embeddings, in place of its tokens."""
    talk = Conversation(bench, case, prompt_length=4, answer_length=3)
    if not _takes_own_embeddings(talk):
        return Outcome(Status.UNSUPPORTED, "its tokens' embeddings cannot stand in for them")
    prompt = _embedded(talk.model, talk.prompt)
    start = adapters.decoder_start_token(talk.model)  # which early releases insist on, and ignore
    scores = generation.dictated_scores(talk.model, prompt, talk.answer, bos_token_id=start)
    return talk.judge("scores after inputs_embeds", scores)


def _embedded(model: Any, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    others = {name: value for name, value in inputs.items() if name != "input_ids"}
    with torch.no_grad():
        return {**others, "inputs_embeds": model.get_input_embeddings()(inputs["input_ids"])}


def _takes_own_embeddings(talk: Conversation) -> bool:
    """Say whether a forward pass gives the same for embeddings. Some models scale only tokens."""
    bench, model = talk.bench, talk.model
    inputs = talk.followed_by(talk.answer)
    expected = bench.task.outputs(model, inputs, cache=False)
    try:
        actual = bench.task.outputs(model, _embedded(model, inputs), cache=False)
    except Exception:  # each model has its own way to say that it needs the tokens
        return False
    return bench.compare_outputs("", actual, expected, talk.case.dtype).holds


def second_turn(bench: Bench, case: Case) -> Outcome:
    """Generate, add several tokens as a chat does, and generate again on the same cache."""
    length = _FIRST_ANSWER + _SECOND_PROMPT + _SECOND_ANSWER
    talk = Conversation(bench, case, prompt_length=4, answer_length=length)
    cache = _cache_after_first_turn(talk)
    if cache is None:
        return Outcome(Status.UNSUPPORTED, "generate returns no cache to go on from")
    so_far = talk.followed_by(talk.answer[:, :-_SECOND_ANSWER])
    # A decoder's image or sound is in the cache already.
    media = [] if talk.has_encoder else [name for name in so_far if name not in PER_TOKEN_INPUTS]
    so_far = {name: value for name, value in so_far.items() if name not in media}
    # By a mask of the whole length, a release tells that the cached tokens are given again.
    if talk.has_encoder and "decoder_attention_mask" in adapters.arguments_of(talk.model):
        so_far["decoder_attention_mask"] = torch.ones_like(so_far["decoder_input_ids"])
    try:
        scores = generation.dictated_scores(
            talk.model,
            {**so_far, adapters.cache_argument(talk.model): cache},
            talk.answer[:, -_SECOND_ANSWER:],
            cache_implementation=None,  # a cache cannot be both named and given
        )
    except (TypeError, ValueError) as error:
        if any(name in str(error) for name in media):
            return Outcome(Status.UNSUPPORTED, "generate insists on the image or sound each time")
        raise
    return talk.judge("scores in a second turn on a filled cache", scores)


def _cache_after_first_turn(talk: Conversation) -> Any:
    """Allow for the whole conversation and stop early, so that a cache of fixed size has room."""
    generation.use_plain_settings(talk.model)
    dictation = generation.Dictation(talk.answer)

    def has_answered(input_ids: Tensor, scores: Tensor, **others: Any) -> Any:
        return adapters.stop_signal(input_ids, len(dictation.scores) == _FIRST_ANSWER)

    output = talk.generate(
        max_new_tokens=talk.answer.shape[1],
        logits_processor=transformers.LogitsProcessorList([dictation]),
        stopping_criteria=transformers.StoppingCriteriaList([has_answered]),
        return_dict_in_generate=True,
    )
    return getattr(output, "past_key_values", None) if dictation.scores else None
