"""Whole networks through TorchScript, scripted and traced, at sizes other than the example's."""

import pytest
import torch
import torchvision
from script_checks import Compiled, check, random
from torch import Tensor, nn

import tvmb
from tvmb.torch._table import LOWERINGS

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("how", ["script", "trace"])
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small"])
@pytest.mark.models
def test_torchvision_classifiers(name, how):
    model, example = torchvision.models.get_model(name), random(2, 3, 64, 64)
    for norm in model.modules():  # with the statistics of real activations, so that none dies out
        norm.momentum = 1.0
    model(example)
    model.eval()
    script = torch.jit.script(model) if how == "script" else torch.jit.trace(model, example)
    compiled = Compiled(script, example)
    compiled.agrees(example, tolerance=1e-4)
    compiled.agrees(random(1, 3, 75, 50), tolerance=1e-4)


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True))
        self.blocks = nn.ModuleList(nn.Conv2d(8, 8, 3, padding=1) for _ in range(2))
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.stem(x), 2)
        for block in self.blocks:
            y = block(x)
            y += x
            x = y.relu_()
        pooled = nn.functional.adaptive_avg_pool2d(x, 1).view(x.size(0), -1)
        return self.head(pooled) * 0.5, nn.functional.interpolate(x, scale_factor=2.0)


@pytest.mark.parametrize("how", ["script", "trace", "freeze"])
def test_a_convolutional_network_keeps_its_sizes_symbolic(how):
    model, example = Segmenter().eval(), random(1, 3, 8, 8)
    script = torch.jit.trace(model, example) if how == "trace" else torch.jit.script(model)
    script = torch.jit.freeze(script) if how == "freeze" else script
    compiled = check(script, example, random(3, 3, 13, 6))
    assert compiled.loops == 0
    assert compiled.executable.functions["main"].inputs[0].shape[1] == 3


def test_a_traced_python_number_does_not_widen_the_result():
    traced = torch.jit.trace(lambda x: (x * 0.5, x[0] + 2), torch.ones(2, dtype=torch.int32))
    check(traced, torch.arange(3, dtype=torch.int32))


def test_a_traced_shape_stays_symbolic():
    traced = torch.jit.trace(lambda x: torch._shape_as_tensor(x).flip(0), random(2, 3))
    check(traced, random(2, 3), random(5, 1))


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_recurrent_layers_loop_over_any_length(layer):
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer(4, 6, num_layers=2, batch_first=True, bidirectional=True)

        def forward(self, x):
            return self.layer(x)

    assert check(Recurrent().eval(), random(2, 5, 4), random(3, 9, 4), random(1, 1, 4)).loops


def test_a_hand_written_cell():
    class Unrolled(nn.Module):
        def __init__(self):
            super().__init__()
            self.gates = nn.Linear(10, 24)

        def step(self, x, state: tuple[Tensor, Tensor]):
            i, f, g, o = self.gates(torch.cat([x, state[0]], 1)).chunk(4, 1)
            c = f.sigmoid_() * state[1] + i.sigmoid() * g.tanh()
            return o.sigmoid() * c.tanh(), c

        def forward(self, x):
            zeros = x.new_zeros(x.size(1), 6)
            state, outputs = (zeros, zeros), []
            for row in x.unbind(0):
                state = self.step(row, state)
                outputs += [state[0]]
            return torch.stack(outputs), state

    assert check(Unrolled(), random(5, 2, 4), random(1, 3, 4), random(9, 1, 4)).loops


def test_a_greedy_decoder_stops_at_its_end_token():
    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.cell, self.out = nn.Embedding(9, 8), nn.GRUCell(8, 8), nn.Linear(8, 9)

        def forward(self, h, end: int, limit: int):
            tokens = torch.zeros(1, dtype=torch.long)
            scores = torch.zeros(limit)
            for step in range(limit):
                h = self.cell(self.embed(tokens[-1:]), h)
                score, token = (self.out(h) * 9).softmax(-1).max(-1)
                tokens = torch.cat([tokens, token])
                scores[step] = score.squeeze(0)
                if int(token) == end:
                    break
            return {"tokens": tokens, "scores": scores}

    calls = [(random(1, 8, seed=end), end, limit) for end in range(9) for limit in (6, 0)]
    compiled = check(Decoder(), *calls)
    assert compiled.loops == 1
    assert len({compiled.run(*call)["tokens"].shape for call in calls}) > 2


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_transformer_gets_the_fused_kernels(batch_first):
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first)

        def forward(self, x):
            return self.layer(x)

    code = check(Encoder().eval(), random(2, 5, 8), random(7, 3, 8)).executable.disassemble()
    assert "= attention" in code
    assert "= norm" in code


def test_operators_with_no_lowering_are_decomposed_at_symbolic_sizes():
    def composite(x, y):
        return torch.cosine_similarity(x, x + 1), torch.diff(x), x.mT.tile([2]), torch.rot90(y)

    assert "aten.cosine_similarity.default" not in LOWERINGS
    check(composite, (random(3, 4), random(2, 2)), (random(1, 7), random(5, 3)))


def test_what_a_decomposition_assumes_is_checked():
    def kronecker(x, y):
        return torch.kron(x, y) if x.sum() < 100 else x

    with pytest.raises(tvmb.Error, match=r"aten::kron .* like the example's"):
        check(kronecker, (random(3, 4), random(2, 2))).run(random(1, 7), random(5, 3))


def test_complex_tensors_between_operators():
    def power(x):
        spectrum = torch.fft.rfft(x)
        return torch.view_as_real(spectrum).square().sum(-1) / spectrum.size(-1), spectrum.abs()

    check(power, random(2, 8), random(3, 5))


def test_squeeze_keeps_to_the_rank_that_it_was_compiled_for():
    def drop(x):
        return x.squeeze(0)

    with pytest.raises(tvmb.Error, match="squeeze would keep an axis"):
        check(drop, random(1, 3), random(1, 1)).run(random(2, 3))
    with pytest.raises(tvmb.Error, match="squeeze would drop an axis"):
        check(drop, random(2, 3), random(4, 1)).run(random(1, 3))


def test_unsupported_operators_are_named_at_once_with_their_lines():
    def factorise(x):
        if x.dim() == 5:
            x = torch.geqrf(x)[0]
        y, _ = torch.linalg.eigh(x) if x.dim() == 2 else (x, x)
        return torch.linalg.matrix_exp(x) if y.sum() > 0 else x

    with pytest.raises(tvmb.Error) as caught:
        Compiled(factorise, random(3, 3))
    line, message = factorise.__code__.co_firstlineno + 3, str(caught.value)
    assert f"aten::linalg_eigh (test_script_models.py:{line})" in message
    assert f"aten::linalg_matrix_exp (test_script_models.py:{line + 1})" in message
    assert "geqrf" not in message
    assert "Tuple" not in message
