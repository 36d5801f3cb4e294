"""Resizing, sampling and detection."""

import numpy as np
import pytest
from layer_check import Node, assert_close, integers, normal, vector

import tvmb

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


def floats(*values):
    return vector(*values, dtype=np.float32)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "target",
    [(floats(1, 1, 2, 1.5),), (floats(1, 1, 0.7, 2.3),), (None, vector(2, 3, 1, 11))],
    ids=["dyadic scales", "other scales", "sizes"],
)
def test_resize(mode, coordinates, target):
    settings = {"mode": mode, "coordinate_transformation_mode": coordinates}
    Node("Resize", normal(2, 3, 10, 7), None, *target, weights=[2, 3], **settings).check()


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_one_compilation_resizes_to_any_size(rounding):
    def resize(size):
        x = normal(1, 14)
        settings = {"nearest_mode": rounding, "coordinate_transformation_mode": "asymmetric"}
        return Node("Resize", x, None, None, vector(1, size), **settings)

    machine = resize(1).machine(symbolic=True)
    for size in range(1, 50):
        assert_close(resize(size).run(machine)[0], resize(size).run_in_onnxruntime()[0], 0)


def test_the_given_scale_counts_and_not_the_ratio_of_sizes():
    x = normal(1, 1, 3, 3)
    source = [0, 0, 1, 2]
    Node("Resize", x, None, floats(1, 1, 1.5, 1.5)).check(x[:, :, source][..., source])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("weights", [(), (3,)])
def test_antialiasing(mode, weights):
    settings = {"mode": mode, "antialias": 1, "exclude_outside": 1, "weights": weights}
    Node("Resize", normal(1, 2, 20, 17), None, None, vector(1, 2, 4, 9), **settings).check()


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_crop_and_resize(mode):
    roi = floats(0, 0, 0.2, -0.3, 1, 1, 1.2, 0.7)
    settings = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    Node("Resize", normal(1, 2, 6, 7), roi, None, vector(1, 2, 5, 4), mode=mode, **settings).check()


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_opsets(mode):
    x = normal(1, 2, 5, 4)
    Node("Upsample", x, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]).check()
    Node("Upsample", x, floats(1, 1, 3, 2.5), opset=9, mode=mode).check()
    Node("Resize", x, floats(1, 1, 0.6, 1.7), opset=10, mode=mode).check()
    Node("Resize", x, floats(), floats(), vector(1, 2, 7, 3), opset=11, mode=mode).check()


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "rank"), [("nearest", 2), ("linear", 3), ("cubic", 2)])
def test_grid_sample(mode, rank, padding, align_corners):
    x, grid = normal(2, 3, *[4, 5, 3][:rank]), 1.5 * normal(2, *[6] * rank, rank)
    Node(
        "GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=align_corners
    ).check()


@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid(align_corners):
    Node("AffineGrid", normal(2, 2, 3), vector(2, 1, 4, 5), align_corners=align_corners).check()


def boxes(count, extent):
    corners = np.random.default_rng(count).uniform(-0.2 * extent, 1.2 * extent, (count, 2, 2))
    return np.sort(corners, 1).reshape(count, 4).astype(np.float32)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode, sampling_ratio, opset):
    settings = {"mode": mode, "sampling_ratio": sampling_ratio, "spatial_scale": 0.5}
    inputs = normal(2, 3, 12, 10), boxes(40, 22), integers(0, 2, 40)
    Node("RoiAlign", *inputs, opset=opset, output_height=3, output_width=2, **settings).check()


def test_roi_align_takes_no_boxes_and_names_a_missing_image():
    x = normal(2, 3, 4, 4)
    Node("RoiAlign", x, boxes(0, 4), vector()).check(np.zeros((0, 3, 1, 1), np.float32))
    with pytest.raises(tvmb.Error, match="box 1 is in image 2"):
        Node("RoiAlign", x, boxes(2, 4), vector(0, 2)).run()


def test_max_roi_pool():
    rois = np.concatenate([integers(0, 2, 40, 1, dtype=np.float32), boxes(40, 22)], 1)
    x = normal(2, 3, 12, 10)
    Node("MaxRoiPool", x, rois, opset=11, pooled_shape=[3, 7], spatial_scale=0.5).check()


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize("most", [0, 5, 2**63 - 1])
@pytest.mark.parametrize("threshold", [None, floats(0.3), floats(99)], ids=["all", "some", "none"])
def test_non_max_suppression(center_point_box, most, threshold):
    scores = normal(2, 3, 60).round(1)  # with ties
    inputs = boxes(120, 10).reshape(2, 60, 4), scores, vector(most), floats(0.4), threshold
    Node("NonMaxSuppression", *inputs, center_point_box=center_point_box).check()


def test_non_max_suppression_of_no_boxes():
    node = Node("NonMaxSuppression", normal(1, 0, 4), normal(1, 2, 0), vector(3))
    node.check(np.zeros((0, 3), np.int64))
