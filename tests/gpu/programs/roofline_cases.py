"""Trains models whose operators are far from the GPU's limits in known ways, or close to them.

    roofline_cases.py CASE...            runs these blocks one after the other in each step
    roofline_cases.py --flops CASE...    prints the FLOPs of each, as PyTorch counts them
"""

import sys

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

STEPS = 10


class Block(nn.Module):
    def __init__(self, layers, shape, dtype=torch.bfloat16):
        super().__init__()
        self.layers = layers.to("cuda", dtype)
        self.input = torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True)

    def forward(self):
        return self.layers(self.input).sum()


class Chain(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4096))

    def forward(self, x):
        with torch.no_grad():
            y = 0.5 * x * (1 + torch.tanh(0.8 * (x + 0.04 * x.pow(3))))
        return y[:8] * self.scale


class Attention(nn.Module):
    def __init__(self, backend, is_causal):
        super().__init__()
        self.backend, self.is_causal = backend, is_causal
        self.norm, self.projection = nn.LayerNorm(2048), nn.Linear(2048, 3 * 2048)

    def forward(self, x):
        heads = self.projection(self.norm(x)).unflatten(-1, (3, 16, 128)).permute(2, 0, 3, 1, 4)
        with sdpa_kernel(self.backend):
            return functional.scaled_dot_product_attention(*heads, is_causal=self.is_causal)


def convolutions():
    """None has groups, for which PyTorch counts too much in the weights' gradient."""
    return nn.Sequential(
        nn.Conv2d(64, 256, 3, padding=1), nn.BatchNorm2d(256), nn.ReLU(),
        nn.Conv2d(256, 512, 3, stride=2, padding=2, dilation=2, bias=False),
        nn.ConvTranspose2d(512, 128, 4, stride=2, padding=1))


def attention(backend, is_causal):
    return lambda: Block(Attention(backend, is_causal), (4, 2048, 2048))


CASES = {
    "tuned": lambda: Block(nn.Linear(4096, 4096, bias=False), (8192, 4096)),
    "misaligned": lambda: Block(nn.Linear(4095, 4097, bias=False), (4096, 4095)),
    "float32": lambda: Block(nn.Linear(2048, 4096, bias=False), (4096, 2048), torch.float32),
    "chain": lambda: Block(Chain(), (32768, 4096)),
    "convolutions": lambda: Block(convolutions(), (32, 64, 56, 56)),
    "flash": attention(SDPBackend.FLASH_ATTENTION, False),
    "flash_causal": attention(SDPBackend.FLASH_ATTENTION, True),
    "efficient": attention(SDPBackend.EFFICIENT_ATTENTION, False),
    "efficient_causal": attention(SDPBackend.EFFICIENT_ATTENTION, True),
    "cudnn": attention(SDPBackend.CUDNN_ATTENTION, False),
    "cudnn_causal": attention(SDPBackend.CUDNN_ATTENTION, True),
}


class Model(nn.ModuleDict):
    def forward(self):
        return sum(block().float() for block in self.values())


def main(cases):
    model = Model({case: CASES[case]() for case in cases})
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    for _ in range(STEPS):
        model().backward()
        optimizer.step()
        optimizer.zero_grad()
        for block in model.values():
            block.input.grad = None
    torch.cuda.synchronize()


def print_flops(cases):
    for case in cases:
        block = CASES[case]()
        with FlopCounterMode(display=False) as counter:
            block().backward()
        print(case, counter.get_total_flops())


if __name__ == "__main__":
    if sys.argv[1] == "--flops":
        print_flops(sys.argv[2:])
    else:
        main(sys.argv[1:])
