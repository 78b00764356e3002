import pytest
import torch
from torch import nn

from monai_climat.accelerate import accelerated
from monai_climat.networks.climat.transformer import TokenDropout, TokenLayer, TokenTransformer, fast_attention


def test_a_layer_equals_pytorchs_pre_norm_encoder_layer():
    ours = TokenLayer(16, 4, 32, 0.0).eval()
    theirs = nn.TransformerEncoderLayer(16, 4, 32, 0.0, "gelu", batch_first=True, norm_first=True).eval()
    theirs.self_attn.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight]).data
    theirs.self_attn.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias]).data
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = ours.out[0], ours.mlp[1], ours.mlp[4]
    tokens = torch.randn(2, 7, 16)
    torch.testing.assert_close(ours(tokens), theirs(tokens))
    torch.testing.assert_close(ours(tokens, keep=2), theirs(tokens)[:, :2])
    torch.testing.assert_close(ours.attention(tokens, 2), theirs.self_attn(*[theirs.norm1(tokens)] * 3)[1][:, :2])


def test_bfloat16_attention_matches_the_fused_kernel():
    parts = torch.randn(3, 2, 4, 9, 16, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(fast_attention(*parts.bfloat16()).float(), fast_attention(*parts), atol=0.03, rtol=0)


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.8])
def test_dropout_has_its_rate_in_every_position_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = TokenDropout(rate)(torch.ones(40_000, 8))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 8, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    assert TokenDropout(rate).eval()(torch.ones(4, 8)).min() == 1


def test_accelerated_bfloat16_gives_the_float32_outputs():
    torch.manual_seed(0)
    blocks = TokenTransformer(32, num_tokens=5, class_tokens=2, depth=2, heads=4, mlp_width=16, dropout=0.5).eval()
    tokens = torch.randn(3, 5, 32)
    expected = blocks(tokens, keep=2)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16), accelerated(blocks):
        for rows in (3, 1):
            torch.testing.assert_close(blocks(tokens[:rows], keep=2).float(), expected[:rows], atol=0.03, rtol=0)
