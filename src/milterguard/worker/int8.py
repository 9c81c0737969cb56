"""The layers of a BERT-like encoder, rebuilt from its weights for ONNX Runtime in int8.

Texts run one at a time, so there is no padding, and a text's vector does not depend on its batch.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from milterguard.models.head import Vectors

# In each of these a layer is query, key, value, output, norm, then two dense steps and a norm.
_ARCHITECTURES = ("bert", "distilbert", "roberta", "xlm-roberta")
_FUSED = "com.microsoft"


def is_supported(config: Any) -> bool:
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    is_absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type in _ARCHITECTURES and activation == "gelu" and is_absolute


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def step(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"n{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def dense(self, inputs: str, linear: Any) -> str:
        weights, bias = linear.weight.numpy(force=True), linear.bias.numpy(force=True)
        scales = np.abs(weights).max(axis=1).clip(1e-8) / 127
        rounded = (weights.T / scales).round().astype(np.int8)
        return self.step("DynamicQuantizeMatMul", inputs, rounded, scales, "", bias, domain=_FUSED)

    def norm(self, inputs: str, skipped: str, norm: Any) -> str:
        """Spelt out, which is several times quicker than the runtime's own operator."""
        summed = self.step("Add", inputs, skipped)
        centred = self.step("Sub", summed, self.step("ReduceMean", summed, axes=[-1]))
        variance = self.step("ReduceMean", self.step("Mul", centred, centred), axes=[-1])
        spread = self.step("Sqrt", self.step("Add", variance, np.float32(norm.eps)))
        unit = self.step("Mul", centred, self.step("Reciprocal", spread))
        scaled = self.step("Mul", unit, norm.weight.numpy(force=True))
        return self.step("Add", scaled, norm.bias.numpy(force=True))

    def layer(self, inputs: str, layer: torch.nn.Module, heads: int) -> str:
        *views, output, wide, narrow = (
            m for m in layer.modules() if isinstance(m, torch.nn.Linear)
        )
        first, second = (m for m in layer.modules() if isinstance(m, torch.nn.LayerNorm))
        projected = (self.dense(inputs, view) for view in views)
        attended = self.step("MultiHeadAttention", *projected, num_heads=heads, domain=_FUSED)
        middle = self.norm(self.dense(attended, output), inputs, first)
        hidden = self.step("Gelu", self.dense(middle, wide), domain=_FUSED)
        return self.norm(self.dense(hidden, narrow), middle, second)


def _session(model: Any) -> Any:
    graph, config, name = _Graph(), model.config, "embedded"
    for layer in (getattr(model, "encoder", None) or model.transformer).layer:
        name = graph.layer(name, layer, config.num_attention_heads)
    ends = (
        [helper.make_tensor_value_info(end, TensorProto.FLOAT, [1, "tokens", config.hidden_size])]
        for end in ("embedded", name)
    )
    built = helper.make_model(
        helper.make_graph(graph.nodes, "layers", next(ends), next(ends), graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
        ir_version=8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a core for each text wastes less than all cores for one
    options.enable_mem_pattern = False  # it would keep a plan for every length
    return onnxruntime.InferenceSession(
        built.SerializeToString(), options, ["CPUExecutionProvider"]
    )


class Int8Model(torch.nn.Module):
    """Stands in for the float model, and keeps only its embeddings."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._embeddings, self._session = model.embeddings, _session(model)
        self._threads = ThreadPoolExecutor(torch.get_num_threads())

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> list[torch.Tensor]:
        states: Vectors = self._embeddings(input_ids).numpy(force=True)

        def run(row: int, length: int) -> None:
            embedded = states[row : row + 1, :length]
            embedded[:] = self._session.run(None, {"embedded": embedded})[0]

        list(self._threads.map(run, range(len(states)), attention_mask.sum(1).tolist()))
        return [torch.from_numpy(states)]
