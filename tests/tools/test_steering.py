"""Choosing and watching passes, hashing modules, and the cache of executables."""

import gc
import json
import re
import weakref
from pathlib import Path

import numpy as np
import pytest
from command_line import in_tmp_path as in_tmp_path
from command_line import refuse, report, succeed

import tvmb
from support.json_graphs import graph, node, tensor
from support.running import kernel_calls, run, run_in_new_process


def chain(x="x", inner="t", size="n", factor=2, width=3, **keys):
    nodes = [node("multiply", [x, factor], inner), node("tanh", [inner], "y")]
    return graph([tensor(x, shape=[size, width])], nodes, ["y"], **keys)


def module(**changes):
    return tvmb.from_json(chain(**changes))


def passes_run(**options):
    names = []
    tvmb.compile(module(), after_pass=lambda name, _: names.append(name), **options)
    return names


def test_each_level_runs_the_passes_that_are_listed_for_it():
    for level in (0, 1, 2):
        listed = [entry.name for entry in tvmb.passes() if entry.level <= level]
        assert list(dict.fromkeys(passes_run(opt_level=level))) == listed
    assert passes_run(opt_level=0) == []
    assert [tuple(row.values()) for row in report("passes")["passes"]] == [
        (entry.name, entry.level, entry.description) for entry in tvmb.passes()
    ]


def test_passes_run_alone_or_are_left_out():
    assert passes_run(passes=["fuse", "tidy", "fuse"], opt_level=0) == ["fuse", "tidy", "fuse"]
    assert passes_run(passes=tvmb.passes()[:2], disabled_passes=tvmb.passes()[0]) == [
        "simplify-control"
    ]
    assert kernel_calls(tvmb.compile(module(), passes="fuse")) == ["map"]
    assert kernel_calls(tvmb.compile(module(), disabled_passes="fuse")) == ["map", "map"]
    with pytest.raises(tvmb.Error, match=r'no pass "fuze" .did you mean "fuse".*are tidy, '):
        module().optimize(disabled_passes=["fuze"])
    with pytest.raises(TypeError, match="'skip'"):
        tvmb.compile(module(), skip="fuse")


def test_the_graph_is_shown_after_each_pass():
    seen = {}
    after = module().optimize(after_pass=seen.__setitem__)
    assert "tanh(" in seen["simplify"]
    assert seen["fuse"] == str(after) != seen["simplify"]


@pytest.mark.parametrize("callback", ["after_pass", "may_combine"])
def test_an_exception_in_a_callback_stops_the_compilation(callback):
    nodes = [node("matmul", ["x", "x"], "a"), node("matmul", ["x", "a2"], "b")]
    inputs = [tensor("x", shape=[2, 2]), tensor("a2", shape=[2, 2])]
    products = tvmb.from_json(graph(inputs, nodes, ["a", "b"]))
    with pytest.raises(ZeroDivisionError):
        tvmb.compile(products, passes="combine-parallel-matmul", **{callback: lambda *_: 1 / 0})


def test_the_command_chooses_and_dumps_passes():
    Path("graph.json").write_text(json.dumps(chain()))
    text = ("compile", "graph.json", "--emit", "text")
    assert succeed(*text, "--pass", "fuse") == str(module().optimize(passes="fuse"))
    assert succeed(*text, "--disable-pass", "fuse") == str(
        module().optimize(disabled_passes="fuse")
    )
    for wanted, names in (("fuse", ["fuse"]), ("all", passes_run())):
        dumped = succeed("compile", "graph.json", "-o", "m.tvmb", "--dump-after", wanted)
        assert re.findall(r"^# after (.*)\nfunction", dumped, re.MULTILINE) == names
    assert 'no pass "fuze"' in refuse(*text, "--dump-after", "fuze", status=2)
    for others in (["-O1"], ["--pass", "tidy"], ["--disable-pass", "fuse"]):
        assert "flags leave out" in refuse(*text, "--dump-after", "fuse", *others, status=2)
    assert "# after fuse" in succeed(*text, "--dump-after", "fuse", "-O0", "--pass", "fuse")


def hash_of_chain():
    return hash(module())


def test_equal_modules_share_a_hash_and_others_do_not():
    renamed = module(x="input", inner="other", size="rows", metadata={"a": "b"})
    assert renamed == module()
    assert hash(renamed) == hash(module()) == run_in_new_process(hash_of_chain)
    different = [module(), module(factor=3), module(width=4), module(size=5), module().optimize()]
    assert len({hash(one) for one in different}) == len(set(different)) == len(different)


def test_an_equal_module_with_the_same_options_gets_the_same_executable(monkeypatch):
    first = tvmb.compile(module())
    assert tvmb.compile(module(inner="other")) is first
    others = [
        *(tvmb.compile(module(**change)) for change in ({"width": 4}, {"size": 2}, {"factor": 3})),
        *(tvmb.compile(module(**names)) for names in ({"x": "z"}, {"size": "m"})),
        tvmb.compile(module(metadata={"a": "b"})),
        tvmb.compile(module(), opt_level=1),
        tvmb.compile(module(), disabled_passes="fuse"),
        tvmb.compile(module(), passes="fuse"),
    ]
    monkeypatch.setenv("TVMB_ISA", "portable")
    others.append(tvmb.compile(module()))
    assert len({id(one) for one in [first, *others]}) == len(others) + 1
    x = np.ones((1, 3), np.float32)
    np.testing.assert_allclose(run(tvmb.VirtualMachine(others[2]), x)[0], np.tanh(3 * x), rtol=1e-6)


def test_an_executable_stays_cached_while_a_vm_runs_it_and_no_longer():
    vm = tvmb.VirtualMachine(executable := tvmb.compile(module(factor=77)))
    watched = weakref.ref(executable)
    del executable
    gc.collect()
    assert watched() is not None
    assert tvmb.compile(module(factor=77)) is watched()
    del vm
    gc.collect()
    assert watched() is None


def test_identical_fused_kernels_are_stored_once_under_one_hash():
    def hashes(*factors):
        nodes = []
        for i, factor in enumerate(factors):
            nodes += [
                node("multiply", [f"x{i}", factor], f"t{i}"),
                node("tanh", [f"t{i}"], f"y{i}"),
            ]
        inputs = [tensor(f"x{i}", shape=[i + 2]) for i in range(len(factors))]
        outputs = [f"y{i}" for i in range(len(factors))]
        executable = tvmb.compile(tvmb.from_json(graph(inputs, nodes, outputs)))
        assert len(kernel_calls(executable)) == len(factors)
        executable.save("model.tvmb")
        return re.findall(r"^kernel k\d+ = .* #(\w{16})$", succeed("inspect", "model.tvmb"), re.M)

    doubling, tripling = hashes(2, 3, 2)
    assert doubling != tripling
    assert hashes(3) == [tripling]
