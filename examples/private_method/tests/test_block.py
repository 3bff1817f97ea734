import torch
from private_method import run_first_block


def test_the_block_alone_equals_the_block_in_the_model(compat_model):
    tokens = torch.tensor([[5, 6, 7, 8]], device=compat_model.device)
    expected = compat_model(tokens, output_hidden_states=True).hidden_states[1]
    torch.testing.assert_close(run_first_block(compat_model, tokens), expected)
