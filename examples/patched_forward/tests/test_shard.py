import torch
from patched_forward import shard


def test_a_sharded_model_runs(compat_model):
    tokens = torch.tensor([[5, 6, 7, 8]], device=compat_model.device)
    assert shard(compat_model)(input_ids=tokens).logits.isfinite().all()
