"""ResNet-50, BERT-base and a Llama-like decoder in plain PyTorch, with random weights.

Each gives its loss if it is given targets.
"""

# mypy: disable-error-code="misc"
# PyTorch's types are not followed, so mypy takes nn.Module for Any.

import torch
from torch import Tensor, nn
from torch.nn import functional


def _logits_or_loss(logits: Tensor, targets: Tensor | None) -> Tensor:
    if targets is None:
        return logits
    return functional.cross_entropy(logits.flatten(0, -2), targets.flatten())


def _conv_and_norm(
    c_in: int, c_out: int, kernel: int, stride: int = 1, gain: float = 1
) -> nn.Module:
    conv = nn.Conv2d(c_in, c_out, kernel, stride, kernel // 2, bias=False)
    norm = nn.BatchNorm2d(c_out)
    nn.init.kaiming_normal_(conv.weight)
    nn.init.constant_(norm.weight, gain)
    return nn.Sequential(conv, norm)


class Bottleneck(nn.Module):
    def __init__(self, c_in: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            _conv_and_norm(c_in, width, 1),
            nn.ReLU(),
            _conv_and_norm(width, width, 3, stride),
            nn.ReLU(),
            # With a full gain, rounding errors would swamp the gradients of an untrained network.
            _conv_and_norm(width, 4 * width, 1, gain=0.2),
        )
        keeps_shape = c_in == 4 * width
        self.shortcut = nn.Identity() if keeps_shape else _conv_and_norm(c_in, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu()


class ResNet50(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = [_conv_and_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        channels = 64
        for width, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
            for block in range(blocks):
                layers.append(Bottleneck(channels, width, 1 if block else stride))
                channels = 4 * width
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)]
        self.layers = nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, targets: Tensor | None = None) -> Tensor:
        return _logits_or_loss(self.layers(images), targets)


def _split_heads(x: Tensor, size: int) -> Tensor:
    return x.unflatten(-1, (-1, size)).transpose(1, 2)


def _merge_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in "qkv")
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width, 1e-12) for _ in range(2))
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        heads = [_split_heads(projection(x), 64) for projection in self.projections]
        dropout = self.dropout.p if self.training else 0.0
        attended = functional.scaled_dot_product_attention(*heads, mask, dropout)
        x = self.norms[0](x + self.dropout(self.out(_merge_heads(attended))))
        return self.norms[1](x + self.dropout(self.mlp(x)))


class Bert(nn.Module):
    """Without targets it gives the last hidden states. Its vocabulary is padded, as is usual."""

    def __init__(self) -> None:
        super().__init__()
        width, vocabulary = 768, 30528
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(512, width)
        self.start = nn.Sequential(nn.LayerNorm(width, 1e-12), nn.Dropout(0.1))
        self.layers = nn.ModuleList(EncoderLayer(width) for _ in range(12))
        transform = [nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width, 1e-12)]
        self.head = nn.Sequential(*transform, nn.Linear(width, vocabulary))

    def forward(self, tokens: Tensor, is_token: Tensor, targets: Tensor | None = None) -> Tensor:
        x = self.start(self.words(tokens) + self.positions.weight[: tokens.shape[1]])
        for layer in self.layers:
            x = layer(x, is_token[:, None, None])
        return x if targets is None else _logits_or_loss(self.head(x), targets)


_HEAD_SIZE = 128
#: The query heads that share a key head.
_GROUP = 4


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos.to(x.dtype) + torch.cat([-second, first], -1) * sin.to(x.dtype)


class DecoderLayer(nn.Module):
    def __init__(self, width: int, cache: tuple[int, int] | None) -> None:
        super().__init__()
        hidden = width * 11 // 4
        widths = (width, width // _GROUP, width // _GROUP)
        self.projections = nn.ModuleList(nn.Linear(width, each, bias=False) for each in widths)
        self.out = nn.Linear(width, width, bias=False)
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)
        self.norms = nn.ModuleList(nn.RMSNorm(width, 1e-5) for _ in range(2))
        if cache:
            batch, capacity = cache
            for name in ("keys", "values"):
                shape = (batch, width // _GROUP // _HEAD_SIZE, capacity, _HEAD_SIZE)
                self.register_buffer(name, torch.randn(shape))

    def _decode(self, query: Tensor, key: Tensor, value: Tensor, position: Tensor) -> Tensor:
        self.keys.index_copy_(2, position, key)
        self.values.index_copy_(2, position, value)
        is_filled = torch.arange(self.keys.shape[2], device=position.device) <= position
        # A group's heads become rows, since PyTorch's fused kernels take a mask or grouped heads.
        rows = query.reshape(len(query), -1, _GROUP, _HEAD_SIZE)
        mask = is_filled[None, None, None]
        attended = functional.scaled_dot_product_attention(rows, self.keys, self.values, mask)
        return attended.reshape(query.shape)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, position: Tensor | None) -> Tensor:
        normed = self.norms[0](x)
        query, key, value = (_split_heads(each(normed), _HEAD_SIZE) for each in self.projections)
        query, key = _rotate(query, cos, sin), _rotate(key, cos, sin)
        if position is None:
            attended = functional.scaled_dot_product_attention(
                query, key, value, is_causal=True, enable_gqa=True
            )
        else:
            attended = self._decode(query, key, value, position)
        x = x + self.out(_merge_heads(attended))
        normed = self.norms[1](x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    """Eight layers with rotary embedding, grouped heads and SwiGLU, of about 490 million weights.

    With a `cache` of a batch size and a capacity, it decodes one token at `position`.
    """

    def __init__(self, cache: tuple[int, int] | None = None) -> None:
        super().__init__()
        width, vocabulary = 2048, 32000
        self.words = nn.Embedding(vocabulary, width)
        self.layers = nn.ModuleList(DecoderLayer(width, cache) for _ in range(8))
        self.head = nn.Sequential(nn.RMSNorm(width, 1e-5), nn.Linear(width, vocabulary, bias=False))
        frequencies = 10000 ** -(torch.arange(0, _HEAD_SIZE, 2) / _HEAD_SIZE)
        angles = torch.outer(torch.arange(2048.0), frequencies).repeat(1, 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(
        self, tokens: Tensor, targets: Tensor | None = None, position: Tensor | None = None
    ) -> Tensor:
        places = slice(tokens.shape[1]) if position is None else position
        x, cos, sin = self.words(tokens), self.cos[places], self.sin[places]
        for layer in self.layers:
            x = layer(x, cos, sin, position)
        return _logits_or_loss(self.head(x), targets)
