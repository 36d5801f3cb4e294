"""tvmb.ray on one local cluster: Ray Data, the death of a worker, and Ray Serve."""

import contextlib
import functools
import http.client
import json
import os
import re
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import models
import tvmb
from support import ray_cluster, tiny_encoder
from support.manual import ROOT, examples
from support.minilm_stand_in import word_table, word_tokenizer
from support.ray_cluster import mapping_at
from support.tiny_encoder import TABLE, batch_size, encoder

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")

WORDS = ["the", "a", "cat", "dog", "bird", "river", "sees", "finds", "old", "green", "home"]
COUNT = 10_000


def sentences(count):
    random = np.random.default_rng(0)
    return [" ".join(random.choice(WORDS, random.integers(1, 8))) for _ in range(count)]


def tokenize(request):
    return {"ids": [500 * WORDS.index(word) for word in request["text"].split()]}


def annotate(outputs, inputs):
    return outputs | {"batch": batch_size(outputs), "worker": os.getpid()}


@pytest.fixture(scope="module")
def ray():
    with ray_cluster.cluster() as ray:
        for module in (sys.modules[__name__], ray_cluster, tiny_encoder):
            ray.cloudpickle.register_pickle_by_value(module)
        yield ray


def reporting(worker, folder):
    """The class of a worker, which also writes down its threads and where its weights lie."""

    class Reporting(worker):
        def __init__(self):
            with mock.patch("tvmb.ray.VirtualMachine", wraps=tvmb.VirtualMachine) as machine:
                super().__init__()
            address, _ = tvmb._core.executable_span(machine.call_args.args[0]._handle)
            report = mapping_at(address) | machine.call_args.kwargs
            (partial := folder / str(os.getpid())).write_text(json.dumps(report))
            partial.rename(partial.with_suffix(".json"))

    return Reporting


def shared_report(folder, workers):
    """What each of at least so many workers has written, which must be the same."""
    first, *others = [json.loads(file.read_text()) for file in folder.glob("*.json")]
    assert len(others) + 1 >= workers
    assert others == [first] * len(others)
    assert first["copied"] == 0
    return first


def dying_midway(preprocess, marker):
    """Kills the first worker that meets the middle row."""

    def die_or_preprocess(row):
        if row["id"] == COUNT // 2 + 100 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return preprocess(row)

    return die_or_preprocess


def embed_on_two_workers(ray, predictor, texts, cpus):
    rows = [{"id": index, "text": text} for index, text in enumerate(texts)]
    ray.data.DataContext.get_current().wait_for_min_actors_s = 600
    dataset = ray.data.from_items(rows, override_num_blocks=20).map_batches(
        predictor, batch_size=250, num_cpus=cpus, compute=ray.data.ActorPoolStrategy(size=2)
    )
    found = sorted(dataset.take_all(), key=lambda row: row["id"])
    assert [{"id": row["id"], "text": row["text"]} for row in found] == rows
    assert len({row["worker"] for row in found}) >= 2
    return found


def assert_encoded(rows, texts):
    for row, text in zip(rows, texts, strict=True):
        words = TABLE[tokenize({"text": text})["ids"]]
        assert np.array_equal(row["words"], words)
        assert np.array_equal(row["total"], words.sum(0))


def test_two_workers_share_an_executable_that_came_by_value(ray, tmp_path):
    texts = sentences(COUNT)
    predictor = tvmb.ray.predictor(encoder(), preprocess=tokenize, postprocess=annotate)
    found = embed_on_two_workers(ray, reporting(predictor, tmp_path), texts, cpus=2)
    assert_encoded(found, texts)
    report = shared_report(tmp_path, workers=2)
    assert "plasma" in report["file"]
    assert report["threads"] == 2


def test_no_row_is_lost_with_a_worker_and_its_heir_needs_no_file(ray, tmp_path):
    texts, path, marker = sentences(COUNT), tmp_path / "model.tvmb", tmp_path / "died"
    encoder().save(path)
    preprocess = dying_midway(tokenize, marker)
    predictor = tvmb.ray.predictor(path, preprocess=preprocess, postprocess=annotate)
    path.unlink()
    found = embed_on_two_workers(ray, reporting(predictor, tmp_path), texts, cpus=0.5)
    assert marker.exists()
    assert_encoded(found, texts)
    report = shared_report(tmp_path, workers=2)
    assert "plasma" in report["file"]
    assert report["threads"] == 1


@pytest.fixture
def here(ray):
    """Lets this process be a worker."""
    context = mock.Mock(get_assigned_resources=dict)
    with mock.patch("tvmb.ray.ray", wraps=ray, get_runtime_context=lambda: context):
        yield


@pytest.mark.usefixtures("here")
def test_a_worker_passes_over_a_file_that_holds_another_model(tmp_path):
    encoder().save(tmp_path / "model.tvmb")
    predictor = tvmb.ray.predictor(tmp_path / "model.tvmb")
    with mock.patch.object(tiny_encoder, "TABLE", TABLE + 1):
        encoder().save(tmp_path / "model.tvmb")
    columns = predictor()({"ids": np.array([[1, 2], [3, 4]])})
    assert list(columns) == ["ids", "words", "total"]
    np.testing.assert_array_equal(columns["words"], TABLE[[[1, 2], [3, 4]]])


@pytest.mark.usefixtures("here")
def test_a_bad_row_fails_its_batch():
    with pytest.raises(tvmb.Error, match="index 99999 is out of range"):
        tvmb.ray.predictor(encoder())()({"ids": np.array([[1], [99999]])})


@pytest.mark.usefixtures("ray")
@pytest.mark.parametrize("make", ["predictor", "deployment"])
def test_an_unknown_option_is_refused_before_any_worker_starts(make):
    with pytest.raises(TypeError, match="batch_size"):
        getattr(tvmb.ray, make)(encoder(), batch_size=8)


@pytest.mark.usefixtures("ray")
def test_an_answer_is_strict_json_even_if_not_finite():
    body = tvmb.ray._response({"y": np.float32([1, np.nan, -np.inf]), "text": "NaN"}).body
    assert json.loads(body) == {"y": [1, "nan", "-inf"], "text": "NaN"}


@contextlib.contextmanager
def serving():
    """Gives Ray Serve, and a function from a request's body to a status and the answer."""
    from ray import serve

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]

    def post(body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 600)) as connection:
            connection.request("POST", "/", body if isinstance(body, bytes) else json.dumps(body))
            response = connection.getresponse()
            return response.status, json.load(response)

    try:
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        yield serve, post
    finally:
        serve.shutdown()


@pytest.fixture(scope="class")
def server(ray, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    encoder().save(folder / "model.tvmb")
    deployment = tvmb.ray.deployment(
        folder / "model.tvmb", postprocess=annotate, batch_wait_timeout_s=0.5
    )
    deployment = deployment.options(
        reporting(deployment.func_or_class, folder),
        num_replicas=2,
        ray_actor_options={"num_cpus": 2},
    )
    with serving() as (serve, post):
        yield serve.run(deployment.bind()), post, folder


class TestServe:
    def test_replicas_map_one_file_and_use_the_cpus_granted(self, server):
        *_, folder = server
        report = shared_report(folder, workers=2)
        assert report["file"].endswith(str(folder / "model.tvmb"))
        assert report["threads"] == 2

    def test_concurrent_requests_are_batched_and_a_bad_one_fails_alone(self, server):
        _, post, _ = server
        texts = sentences(48)
        bodies = [tokenize({"text": text}) for text in texts]
        bad = {
            5: ({"ids": [1, 99999]}, "index 99999 is out of range"),
            15: ({"ids": "cat"}, "expected an array or a number"),
            25: ({"idz": [1]}, 'there is no input "idz"'),
            30: ({}, 'missing input "ids"'),
            35: (b"{", "not JSON"),
        }
        for index, (body, _) in bad.items():
            bodies[index] = body
        with ThreadPoolExecutor(len(bodies)) as clients:
            replies = list(clients.map(post, bodies))
        for index, (status, answer) in enumerate(replies):
            if index in bad:
                assert status == 400
                assert bad[index][1] in answer["error"]
            else:
                assert status == 200
                assert_encoded([answer], [texts[index]])
        assert max(answer.get("batch", 0) for _, answer in replies) > 1

    def test_a_handle_takes_arrays_and_raises_the_error_of_its_own_request(self, server):
        handle, *_ = server
        good, bad = (handle.remote({"ids": np.array([1, last])}) for last in (2, 99999))
        with pytest.raises(tvmb.Error, match="index 99999 is out of range") as caught:
            bad.result()
        assert caught.value.code == "invalid_argument"
        np.testing.assert_array_equal(good.result()["total"], TABLE[1] + TABLE[2])


def test_the_examples_of_the_manual_run(ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ray, "init", lambda: None)  # the cluster is there already
    tvmb.compile(word_table()).save("minilm.tvmb")
    word_tokenizer().save("tokenizer.json")
    names, replies = {}, []
    with serving() as (_, post):
        for language, code in examples(ROOT / "docs" / "ray.md"):
            if language == "python":
                exec(code, names)
            replies += [post(body.encode()) for body in re.findall(r"curl .* -d '(.*)'", code)]
    found = {row["text"]: list(row["embedding"]) for row in names["rows"]}
    assert found == {"A cat sat.": [2.5, 3.5], "So did two dogs.": [1, 2]}
    assert list(names["embedding"]) == [2.5, 3.5]
    assert replies == [(200, {"embedding": [2.5, 3.5]})]


@pytest.mark.models
def test_minilm_on_two_workers_or_replicas_equals_one_process(ray, tmp_path):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(
        hf_hub_download(models.PUBLISHED["minilm"][0], "tokenizer.json")
    )
    tokenizer.no_padding()

    def tokens(row):
        found = tokenizer.encode(row["text"])
        return {
            "input_ids": found.ids,
            "attention_mask": found.attention_mask,
            "token_type_ids": found.type_ids,
        }

    def mean(outputs, inputs):
        return {"embedding": outputs["last_hidden_state"].mean(0), "worker": os.getpid()}

    def alone(text):
        feed = {name: [values] for name, values in tokens({"text": text}).items()}
        return main(**feed).numpy()[0].mean(0)

    def assert_as_alone(rows):
        found = [row["embedding"] for row in rows]
        np.testing.assert_allclose(found, expected[: len(rows)], rtol=0, atol=1e-5)

    texts, executable = sentences(COUNT), tvmb.compile(models.path("minilm"))
    main = tvmb.VirtualMachine(executable, threads=1)["main"]
    expected = list(map(functools.cache(alone), texts))
    dying = dying_midway(tokens, tmp_path / "died")
    for preprocess, pad in [(tokens, None), (dying, dict.fromkeys(tokens({"text": ""}), 0))]:
        (folder := tmp_path / preprocess.__name__).mkdir()
        predictor = tvmb.ray.predictor(executable, preprocess=preprocess, postprocess=mean, pad=pad)
        assert_as_alone(embed_on_two_workers(ray, reporting(predictor, folder), texts, cpus=1))
        assert "plasma" in shared_report(folder, workers=2)["file"]
    assert (tmp_path / "died").exists()

    deployment = tvmb.ray.deployment(executable, preprocess=tokens, postprocess=mean)
    deployment = deployment.options(reporting(deployment.func_or_class, tmp_path), num_replicas=2)
    with serving() as (serve, post), ThreadPoolExecutor(32) as clients:
        serve.run(deployment.bind())
        replies = list(clients.map(post, [{"text": text} for text in [None, *texts[:99]]]))
    assert [status for status, _ in replies] == [400] + [200] * 99
    assert_as_alone([answer for _, answer in replies[1:]])
    assert "plasma" in shared_report(tmp_path, workers=2)["file"]
