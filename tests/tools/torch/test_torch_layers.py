"""Layers whose operators only a real trace can show: exported once, and run at several sizes."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import tvmb
from support.running import kernel_calls
from support.torch_check import assert_equals_eager, check_function, lower_function

LIMITS = {"rtol": 1e-5, "atol": 1e-5}


def assert_exports(module, axes, *calls):
    """Every input has these dynamic axes. Gives the ops of the kernel calls."""
    shapes = [dict.fromkeys(axes, Dim.DYNAMIC)] * len(calls[0])
    with torch.no_grad():
        executable = tvmb.compile(module.eval(), calls[0], dynamic_shapes=shapes)
        main = tvmb.VirtualMachine(executable)["main"]
        for inputs in calls:
            outputs = map(torch.from_dlpack, torch.utils._pytree.tree_leaves(main(*inputs)))
            assert_equals_eager(outputs, module(*inputs), **LIMITS)
    return kernel_calls(executable)


@pytest.mark.filterwarnings("ignore:The tensor attributes self._flat_weights")
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_recurrent_module_keeps_its_length_dynamic(layer):
    module = layer(3, 4, batch_first=True, bidirectional=True)
    calls = [(torch.randn(batch, length, 3),) for batch, length in ((2, 5), (3, 17), (1, 1))]
    assert assert_exports(module, [0, 1], *calls).count("matmul") <= 4


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x, padding):
        return self.layers(x, src_key_padding_mask=padding)


def test_pytorchs_own_encoder_gets_the_fused_kernels():
    def padded(batch, length):
        return torch.randn(batch, length, 16), torch.arange(length) > torch.arange(batch)[:, None]

    calls = assert_exports(Encoder(), [0, 1], padded(3, 5), padded(2, 9), padded(1, 1))
    assert (calls.count("attention"), calls.count("norm"), calls.count("matmul")) == (2, 4, 8)


def test_attention_takes_over_a_scale_on_its_queries():
    def attend(x, y):
        queries = (x * 0.3).unflatten(2, (2, 4)).transpose(1, 2)
        return nn.functional.scaled_dot_product_attention(queries, y, y).transpose(1, 2)

    inputs = torch.randn(3, 5, 8), torch.randn(3, 2, 7, 4)
    check_function(attend, inputs, **LIMITS)
    assert "multiply" not in str(lower_function(attend, inputs).optimize())


def test_fourier_transforms():
    def transforms(x):
        spectrum = torch.fft.rfft(x, norm="ortho")
        return (
            torch.view_as_real(torch.fft.fft2(x)),
            torch.fft.ifft(x, dim=0).imag,
            spectrum.abs(),
            torch.fft.irfft(spectrum * spectrum.conj() / (2 + 1j) - 1, x.shape[1]),
            torch.fft.irfft2(torch.fft.rfft2(x, norm="forward") + 1j, x.shape),
        )

    inputs = [(torch.randn(shape),) for shape in ((3, 8), (4, 7), (5, 6))]
    check_function(transforms, *inputs, dynamic=True, **LIMITS)


def test_a_spectrogram_of_any_length():
    def spectrogram(audio):
        spectra = torch.stft(audio, 20, 8, window=torch.hann_window(20), return_complex=True)
        return spectra[..., :-1].abs() ** 2

    inputs = [(torch.randn(shape),) for shape in ((2, 100), (3, 37))]
    check_function(spectrogram, *inputs, dynamic=True, **LIMITS)


def test_a_rotation_by_complex_numbers():
    def rotate(x, angles):
        turns = torch.polar(torch.ones_like(angles), angles).unsqueeze(1)
        return torch.view_as_real(torch.view_as_complex(x.unflatten(2, (-1, 2))) * turns).flatten(2)

    check_function(rotate, (torch.randn(5, 3, 8), torch.randn(5, 4)), **LIMITS)


def test_other_uses_of_complex_numbers_are_refused():
    with pytest.raises(tvmb.Error, match=r"sin.* of complex numbers is not supported"):
        check_function(lambda x: torch.fft.fft(x).sin().real, (torch.randn(4),))


@pytest.mark.usefixtures("fresh_dynamo")
def test_a_models_float_is_a_constant_until_it_changes(compilations):
    class Norm(torch.nn.Module):
        def forward(self, x):
            return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.epsilon)

    model, x = Norm(), torch.randn(3, 8)
    run = torch.compile(model, backend="tvmb", dynamic=True, options={"strict": True})
    for epsilon in (0.25, 1.5, 2.5, 3.5):
        model.epsilon = epsilon
        torch.testing.assert_close(run(x), model(x))
    assert len(compilations) == 2
    assert kernel_calls(compilations[0])[-1] == "norm"
