import math

import pytest
import torch

from adfit.model.layers import AttentionPooling

ITEMS = torch.tensor([[[1.0], [2.0], [3.0]]])


@pytest.fixture
def attention():
    """For ITEMS, W₁x + b₁ = (0, ln 3), whose sigmoid is (1/2, 3/4). The logits are then (0, ln 2, ln 5)."""
    layer = AttentionPooling(item_count=3, width=1, hidden_width=2)
    layer.hidden_layer.weight.data = torch.tensor([[1.0, 0, -1], [0, 2, 0]])
    layer.hidden_layer.bias.data = torch.tensor([2.0, -4 + math.log(3)])
    layer.output_layer.weight.data = torch.tensor([[2.0, 0], [0, 4], [0, 0]])
    layer.output_layer.bias.data = torch.tensor([-1, -3 + math.log(2), math.log(5)])
    return layer


def test_alpha_follows_equations_1_and_2(attention):
    pooled, weights = attention(ITEMS)
    assert weights[0].tolist() == pytest.approx([1 / 8, 2 / 8, 5 / 8])
    assert pooled.item() == pytest.approx((1 + 4 + 15) / 8)


def test_beta_follows_equations_3_to_5_over_the_present_modalities(attention):
    pooled, weights = attention(ITEMS, presence_mask=torch.tensor([[True, False, True]]))
    assert weights[0].tolist() == pytest.approx([1 / 6, 0, 5 / 6])
    assert pooled.item() == pytest.approx((1 + 15) / 6)


def test_uniform_attention_computes_the_mean():
    pooled, _ = AttentionPooling(item_count=3, width=1, is_uniform=True)(torch.tensor([[[1.0], [2.0], [6.0]]]))
    assert pooled.item() == pytest.approx(3)
