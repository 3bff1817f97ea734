"""Two halves of one project that disagree: one passes a keyword that the other does not take."""

from functools import partial


def replacement_forward(original, input_ids):
    return original(input_ids=input_ids)


def shard(model):
    model.forward = partial(replacement_forward, model.forward, shard_config={"ranks": 1})
    return model
