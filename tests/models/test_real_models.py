"""Real models, each compiled once, against ONNX Runtime at several input sizes."""

from collections import Counter

import numpy as np
import pytest
from onnxruntime import InferenceSession

import models
import tvmb
from rows import normal
from support.running import (
    assert_attention_reads_one_product,
    assert_close,
    assert_matches_under_each_isa,
    kernel_calls,
    machine,
    reference_session,
    run,
)
from support.small_models import padded_tokens

pytestmark = pytest.mark.models

MINILM_LAYERS = 6


def compare(name, feeds):
    """Returns the outputs for each feed, having checked them."""
    vm, session = machine(models.path(name)), reference_session(models.path(name))
    results = [run(vm, **feed) for feed in feeds]
    for outputs, feed in zip(results, feeds, strict=True):
        assert_close(outputs, session.run(None, feed))
    return results


def minilm_tokens(batch, length):
    feed = padded_tokens(batch, length, vocabulary=30522)
    second_half = np.arange(length) > length // 2
    return feed | {"token_type_ids": feed["attention_mask"] * second_half}


def test_minilm_matches_under_each_isa(tmp_path):
    sizes = [(1, 1), (1, 2), (32, 1), (3, 17), (1, 128), (7, 65), (32, 31), (2, 511), (1, 512)]
    feeds = [minilm_tokens(*size) for size in sizes]
    assert_matches_under_each_isa(models.path("minilm"), feeds, tmp_path, relative=False)


def test_minilm_matches_at_its_largest_size():
    path, feed = models.path("minilm"), minilm_tokens(32, 512)
    expected = reference_session(path).run(None, feed)
    assert_close(run(machine(path), **feed), expected, relative=False)


def test_minilm_has_few_kernel_calls_and_none_for_shapes():
    calls = kernel_calls(tvmb.compile(models.path("minilm")))
    layers = [index for index, op in enumerate(calls) if op == "attention"]
    assert len(layers) == MINILM_LAYERS
    assert max(np.diff(layers)) <= 10
    assert len(calls) <= 10 * MINILM_LAYERS
    # The three embeddings, their sum and the mask are all the other work that the model has.
    others = Counter(op for op in calls if op not in ("matmul", "attention", "norm"))
    assert others <= Counter(gather=3, map=2)


def test_minilms_q_k_and_v_are_one_product_whose_split_copies_nothing():
    feed = minilm_tokens(2, 9)
    assert_attention_reads_one_product(models.path("minilm"), feed, MINILM_LAYERS, 12, 32)


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2"])
def test_a_classifier_matches_under_each_isa(name, tmp_path):
    sizes = [(1, 224, 224), (3, 97, 131), (2, 32, 32), (1, 320, 65)]
    feeds = [{"image": normal(batch, 3, height, width)} for batch, height, width in sizes]
    assert_matches_under_each_isa(models.path(name), feeds, tmp_path)


def test_piper_speaks_for_as_long_as_the_phonemes_say():
    def phonemes(count, pace):
        ids = np.random.default_rng(count).integers(14, 60, (1, count))
        ids[:, 1::2] = 0  # the voice expects a blank after each phoneme
        scales = np.array([0, pace, 0], np.float32)
        return {"input": ids, "input_lengths": np.array([count]), "scales": scales}

    feeds = [phonemes(3, 1.0), phonemes(21, 1.0), phonemes(21, 1.4), phonemes(64, 0.9)]
    path, lengths = models.path("piper"), []
    vm, plain, optimised = machine(path), reference_session(path), InferenceSession(path)
    for feed in feeds:
        # On some phonemes the vocoder magnifies rounding so much that ONNX Runtime differs from
        # itself, and from float64, by 5e-4. There its own spread is the measure.
        (expected,), (other,) = plain.run(None, feed), optimised.run(None, feed)
        spread = np.abs(other - expected).max() / np.abs(expected).max()
        assert_close(run(vm, **feed), [expected], max(1e-4, 3 * spread))
        lengths.append(expected.size)
    assert lengths == sorted(set(lengths))


def test_detr_matches_with_padded_images():
    def images(batch, height, width):
        mask = np.ones((batch, height, width), np.int64)
        mask[1:, :, width * 2 // 3 :] = 0
        return {"pixel_values": normal(batch, 3, height, width), "pixel_mask": mask}

    compare("detr", [images(1, 224, 256), images(2, 161, 203), images(1, 400, 97)])


def test_a_bidirectional_lstm_stops_each_sequence_at_its_length():
    def sequences(*lengths):
        tokens = np.random.default_rng(lengths).integers(1000, size=(len(lengths), max(lengths)))
        return {"tokens": tokens, "lengths": np.array(lengths)}

    compare("bilstm", [sequences(1), sequences(4, 7, 2), sequences(30, 1, 55, 55, 12, 3)])


def test_a_detector_finds_several_boxes_or_none():
    images = [normal(3, 200, 260), np.zeros((3, 150, 150), np.float32), normal(3, 333, 121)]
    results = compare("detector", [{"image": image} for image in images])
    assert [len(boxes) > 0 for boxes, _, _ in results] == [True, False, True]


@pytest.mark.parametrize(("rate", "samples", "batch"), [(16000, 576, 1), (8000, 288, 3)])
def test_voice_activity_streams_with_its_state_fed_back(rate, samples, batch):
    vm, session = machine(models.path("vad")), reference_session(models.path("vad"))
    state = expected_state = np.zeros((2, batch, 128), np.float32)
    for audio in normal(1000, batch, samples):
        speech, state = vm["main"](audio, state, rate)
        feed = {"audio": audio, "state": expected_state, "sr": np.array(rate)}
        expected_speech, expected_state = session.run(None, feed)
        assert_close([speech.numpy(), state.numpy()], [expected_speech, expected_state])
