"""Small models with the structure that PyTorch's exporter gives BERT and ResNet."""

import math

import numpy as np
from onnx import TensorProto

from onnx_graph import Graph

VOCABULARY = 200
LONGEST = 160


class Network(Graph):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)

    def weight(self, *shape, scale=0.1, mean=0.0):
        return self.random.normal(mean, scale, shape).astype(np.float32)


class Bert(Network):
    def __init__(self, layers, heads=3, head_width=16):
        super().__init__()
        self.heads, self.head_width, self.width = heads, head_width, heads * head_width
        ids = self.input("input_ids", ["batch", "length"], "int64")
        mask = self.input("attention_mask", ["batch", "length"], "int64")
        length = self.Unsqueeze(self.Gather(self.Shape(ids), 1), [0])
        positions = self.Slice(np.arange(LONGEST)[None], [0], length, [1])
        words = self.Gather(self.weight(VOCABULARY, self.width), ids)
        x = self.norm(self.Add(words, self.Gather(self.weight(LONGEST, self.width), positions)))
        visible = self.Cast(self.Unsqueeze(mask, [1, 2]), to=TensorProto.FLOAT)
        bias = self.Mul(self.Sub(1.0, visible), np.finfo(np.float32).min)
        for _ in range(layers):
            x = self.norm(self.Add(self.dense(self.attention(x, bias), self.width, self.width), x))
            wide = self.gelu(self.dense(x, self.width, 4 * self.width))
            x = self.norm(self.Add(self.dense(wide, 4 * self.width, self.width), x))
        self.output(x, name="hidden")

    def dense(self, x, rows, columns):
        product = self.MatMul(x, self.weight(rows, columns, scale=rows**-0.5))
        return self.Add(self.weight(columns), product)

    def norm(self, x):
        centred = self.Sub(x, self.ReduceMean(x, [-1]))
        variance = self.ReduceMean(self.Pow(centred, 2.0), [-1])
        unit = self.Div(centred, self.Sqrt(self.Add(variance, 1e-12)))
        return self.Add(self.Mul(unit, self.weight(self.width, mean=1)), self.weight(self.width))

    def gelu(self, x):
        return self.Mul(self.Mul(x, self.Add(self.Erf(self.Div(x, math.sqrt(2))), 1.0)), 0.5)

    def reshape_tail(self, x, *tail):
        leading = [self.Unsqueeze(self.Gather(self.Shape(x), axis), [0]) for axis in (0, 1)]
        return self.Reshape(x, self.Concat(*leading, list(tail), axis=0))

    def attention(self, x, bias):
        def to_heads(order):
            y = self.dense(x, self.width, self.width)
            return self.Transpose(self.reshape_tail(y, self.heads, self.head_width), perm=order)

        scores = self.MatMul(to_heads([0, 2, 1, 3]), to_heads([0, 2, 3, 1]))
        weights = self.Softmax(self.Add(self.Div(scores, self.head_width**0.5), bias), axis=-1)
        mixed = self.MatMul(weights, to_heads([0, 2, 1, 3]))
        return self.reshape_tail(self.Transpose(mixed, perm=[0, 2, 1, 3]), self.width)


class ResNet(Network):
    """A stem, two bottlenecks, one of MobileNetV2's blocks and a classifier: 11 convolutions."""

    def __init__(self):
        super().__init__()
        image = self.input("image", ["batch", 3, "height", "width"])
        x = self.Relu(self.conv(image, 3, 16, size=7, stride=2))
        x = self.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        x = self.bottleneck(x, 16, self.conv(x, 16, 72, stride=2), stride=2)
        x = self.bottleneck(x, 72, x, stride=1)
        y = self.Clip(self.conv(x, 72, 100), 0.0, 6.0)
        y = self.Clip(self.conv(y, 100, 100, size=3, groups=100), 0.0, 6.0)
        x = self.Flatten(self.GlobalAveragePool(self.Add(self.conv(y, 100, 72), x)))
        self.output(self.Gemm(x, self.weight(10, 72), self.weight(10), transB=1), name="logits")

    def conv(self, x, channels, features, size=1, stride=1, groups=1):
        shape = (features, channels // groups, size, size)
        weights = self.weight(*shape, scale=math.prod(shape[1:]) ** -0.5)
        y = self.Conv(x, weights, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)
        statistics = [self.weight(features, mean=mean) for mean in (1, 0, 0, 1)]
        return self.BatchNormalization(y, *statistics)

    def bottleneck(self, x, channels, shortcut, stride):
        y = self.Relu(self.conv(x, channels, 24))
        y = self.Relu(self.conv(y, 24, 24, size=3, stride=stride))
        return self.Relu(self.Add(self.conv(y, 24, 72), shortcut))


def padded_tokens(batch, length, vocabulary=VOCABULARY):
    """The first sequence is full, and the others end at random."""
    random = np.random.default_rng([batch, length])
    lengths = random.integers(1, length + 1, (batch, 1))
    lengths[0] = length
    mask = (np.arange(length) < lengths).astype(np.int64)
    return {"input_ids": random.integers(1, vocabulary, mask.shape) * mask, "attention_mask": mask}
