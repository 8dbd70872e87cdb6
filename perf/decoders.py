"""Seeded Llama decoders with low-bit weights, as ONNX files and as llama.cpp's GGUF files.

The ONNX graph has the nodes that onnxruntime-genai's builder writes, with logits for the last token
alone, which is all that llama.cpp computes. Both kinds of file hold the same weights exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

GROUP = 32
HEAD = 64
EPSILON = 1e-5
ROPE_BASE = 10000.0


@dataclass(frozen=True)
class Decoder:
    width: int
    layers: int
    key_heads: int
    hidden: int
    bits: int
    vocabulary: int = 32000
    positions: int = 2560

    @property
    def heads(self) -> int:
        return self.width // HEAD

    def shapes(self) -> Iterator[tuple[str, int, int]]:
        """Each matrix, by llama.cpp's name. The embedding is the last layer too."""
        keys = self.key_heads * HEAD
        yield "token_embd", self.vocabulary, self.width
        for i in range(self.layers):
            for name, rows in (("q", self.width), ("k", keys), ("v", keys), ("output", self.width)):
                yield f"blk.{i}.attn_{name}", rows, self.width
            yield f"blk.{i}.ffn_gate", self.hidden, self.width
            yield f"blk.{i}.ffn_up", self.hidden, self.width
            yield f"blk.{i}.ffn_down", self.width, self.hidden

    @property
    def parameters(self) -> int:
        return sum(rows * depth for _, rows, depth in self.shapes())

    def weight_bytes(self, float_size: int) -> int:
        return self.parameters * self.bits // 8 + self.parameters // GROUP * float_size

    def cache_bytes(self, tokens: int, float_size: int) -> int:
        return 2 * self.layers * self.key_heads * tokens * HEAD * float_size

    def matrices(self) -> Iterator[tuple[str, NDArray[np.uint8], NDArray[np.float16]]]:
        """Each matrix's name, packed codes [rows, groups, bytes] and scales [rows, groups]."""
        random = np.random.default_rng(self.width)
        # The least code has no opposite, and would give every matrix a mean.
        every = np.arange(256, dtype=np.uint8)
        balanced = np.where(every == 0, 128, every).astype(np.uint8)
        if self.bits == 4:
            balanced = every | np.uint8(8) * (every % 16 == 0) | np.uint8(128) * (every < 16)
        for name, rows, depth in self.shapes():
            shape = (rows, depth // GROUP, GROUP * self.bits // 8)
            codes = np.frombuffer(random.bytes(int(np.prod(shape))), np.uint8).reshape(shape)
            scales = random.uniform(0.5, 1.5, shape[:2]) / 2 ** (self.bits - 1) / depth**0.5
            yield name, balanced[codes], scales.astype(np.float16)


def decoder_named(name: str) -> Decoder:
    """For a name such as "llama-1b-q4"."""
    _, size, bits = name.split("-")
    sizes = {"0.3b": (1024, 22, 4, 3072), "1b": (2048, 16, 8, 8192)}[size]
    return Decoder(*sizes, bits=int(bits.removeprefix("q")))


class _Graph:
    """Writes a decoder's nodes. Its weights go straight to the file of external data."""

    def __init__(self, decoder: Decoder, dtype: str, data: Path) -> None:
        self.decoder, self.dtype, self.data = decoder, dtype, data
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.matrices = decoder.matrices()
        data.write_bytes(b"")

    def constant(self, values: Any) -> str:
        from onnx import TensorProto, helper, numpy_helper

        name, array = f"w{len(self.weights)}", np.asarray(values)
        if array.nbytes < 1024:
            self.weights.append(numpy_helper.from_array(array, name))
            return name
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=kind, data_location="EXTERNAL")
        with self.data.open("ab") as file:
            place = {"location": self.data.name, "offset": file.tell(), "length": array.nbytes}
            file.write(array.tobytes() + bytes(-array.nbytes % 4096))
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        return name

    def node(self, op: str, *inputs: str, outputs: list[str] | None = None, **more: Any) -> str:
        from onnx import helper

        domain, _, op = op.rpartition(".")
        names = outputs or [f"v{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, inputs, names, domain=domain, **more))
        return names[0]

    def next_weights(self, count: int = 1) -> tuple[str, str, tuple[int, ...]]:
        _, codes, scales = zip(*(next(self.matrices) for _ in range(count)), strict=True)
        merged = np.concatenate(codes)
        names = self.constant(merged), self.constant(np.concatenate(scales).astype(self.dtype))
        return *names, merged.shape

    def linear(self, x: str, weights: tuple[str, str, tuple[int, ...]], **more: Any) -> str:
        codes, scales, (rows, groups, _) = weights
        more |= {"N": rows, "K": groups * GROUP, "bits": self.decoder.bits, "block_size": GROUP}
        return self.node("com.microsoft.MatMulNBits", x, codes, scales, accuracy_level=4, **more)

    def add_and_norm(self, x: str, residual: str, ones: str) -> tuple[str, str]:
        outputs = [f"norm{len(self.nodes)}", "", "", f"sum{len(self.nodes)}"]
        op = "com.microsoft.SkipSimplifiedLayerNormalization"
        return self.node(op, residual, x, ones, outputs=outputs, epsilon=EPSILON), outputs[3]

    def write_nodes(self) -> None:
        d, node, constant = self.decoder, self.node, self.constant
        count = node("ReduceSum", "attention_mask", constant([1]), keepdims=0)
        last = node("Cast", node("Sub", count, constant([1])), to=6)
        total = node("Cast", node("Gather", node("Shape", "attention_mask"), constant(1)), to=6)
        angles = np.outer(np.arange(d.positions), ROPE_BASE ** (-np.arange(0, HEAD, 2) / HEAD))
        tables = [constant(f(angles).astype(self.dtype)) for f in (np.cos, np.sin)]
        ones = constant(np.ones(d.width, self.dtype))
        embedding = self.next_weights()
        rows = node("Reshape", embedding[0], constant([d.vocabulary, d.width * d.bits // 8]))
        op = "com.microsoft.GatherBlockQuantized"
        stream = node(op, rows, "input_ids", embedding[1], bits=d.bits, block_size=GROUP)
        x = node("SimplifiedLayerNormalization", stream, ones, epsilon=EPSILON)
        for i in range(d.layers):
            x = node(
                "com.microsoft.GroupQueryAttention",
                *(self.linear(x, self.next_weights(3)), "", ""),
                *(f"past_key_values.{i}.key", f"past_key_values.{i}.value", last, total, *tables),
                outputs=[f"attention{i}", f"present.{i}.key", f"present.{i}.value"],
                num_heads=d.heads,
                kv_num_heads=d.key_heads,
                do_rotary=1,
            )
            x, stream = self.add_and_norm(self.linear(x, self.next_weights()), stream, ones)
            gate, up = (self.linear(x, self.next_weights()) for _ in range(2))
            x = node("Mul", node("Mul", gate, node("Sigmoid", gate)), up)
            x, stream = self.add_and_norm(self.linear(x, self.next_weights()), stream, ones)
        x = node("Slice", x, constant([-1]), constant([2**63 - 1]), constant([1]))
        self.linear(x, embedding, outputs=["logits"])


def cache_names(decoder: Decoder) -> dict[str, str]:
    """The output that updates each cache, and that cache's input."""
    names = [f"{i}.{kind}" for i in range(decoder.layers) for kind in ("key", "value")]
    return {f"present.{name}": f"past_key_values.{name}" for name in names}


def write_onnx(decoder: Decoder, dtype: str, file: Path) -> None:
    """`dtype` is NumPy's name for that of the activations, the scales and the caches."""
    from onnx import TensorProto, helper

    graph = _Graph(decoder, dtype, file.with_suffix(".data"))
    graph.write_nodes()
    floats, info = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), helper.make_tensor_value_info
    inputs = [info("input_ids", TensorProto.INT64, ["batch", "new"])]
    inputs.append(info("attention_mask", TensorProto.INT64, ["batch", "total"]))
    outputs = [info("logits", floats, ["batch", 1, decoder.vocabulary])]
    for present, past in cache_names(decoder).items():
        inputs.append(info(past, floats, ["batch", decoder.key_heads, "past", HEAD]))
        outputs.append(info(present, floats, None))
    body = helper.make_graph(graph.nodes, "decoder", inputs, outputs, graph.weights)
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(body, opset_imports=imports, ir_version=10)
    file.write_bytes(model.SerializeToString())


def write_gguf(decoder: Decoder, file: Path) -> None:
    """As Q4_0 or Q8_0, in which each group is its scale and then its codes."""
    import gguf

    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(decoder.positions)
    writer.add_embedding_length(decoder.width)
    writer.add_block_count(decoder.layers)
    writer.add_feed_forward_length(decoder.hidden)
    writer.add_head_count(decoder.heads)
    writer.add_head_count_kv(decoder.key_heads)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_rope_freq_base(ROPE_BASE)
    writer.add_vocab_size(decoder.vocabulary)
    writer.add_tokenizer_model("none")
    norms = [f"blk.{i}.{kind}_norm" for i in range(decoder.layers) for kind in ("attn", "ffn")]
    for name in ("output_norm", *norms):
        writer.add_tensor(f"{name}.weight", np.ones(decoder.width, np.float32))
    for name, packed, scales in decoder.matrices():
        if decoder.bits == 4:
            # A byte has codes that are half a group apart.
            codes = np.stack([packed & 15, packed >> 4], -1).reshape(*scales.shape, 2, -1)
            codes = codes[:, :, 0] | codes[:, :, 1] << 4
        else:
            codes = packed ^ 128
        rows = np.concatenate([scales[..., None].view(np.uint8), codes], -1).reshape(len(codes), -1)
        if name.endswith(("attn_q", "attn_k")):
            # llama.cpp rotates adjacent elements of a head.
            rows = rows.reshape(-1, 2, HEAD // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
        kind = gguf.GGMLQuantizationType[f"Q{decoder.bits}_0"]
        writer.add_tensor(f"{name}.weight", rows, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
