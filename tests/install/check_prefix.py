"""What `meson install` makes of the build in $TVMB_BUILD. `tools/test install` runs this."""

import json
import os

import pytest
from installing import EMBED, EMBED_PRINTS, ENCODER, HERE, SQUARE, Prefix, dynamic_entries, run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return Prefix(os.environ["TVMB_BUILD"], tmp_path_factory.mktemp("root"))


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_programs_built_by_pkg_config_alone_compile_and_run_a_model(prefix, static, tmp_path):
    compiler = prefix.link("g++", HERE / "compile.cc", "tvmb-compiler", static, tmp_path / "a")
    runner = prefix.link("gcc", EMBED, "tvmb", static, tmp_path / "b")
    prefix.run(compiler, ENCODER, tmp_path / "model.tvmb")
    assert prefix.run(runner, tmp_path / "model.tvmb") == EMBED_PRINTS
    assert ("libtvmb-compiler.so.0" in dynamic_entries(compiler, "NEEDED")) != static
    assert ("libtvmb.so.0" in dynamic_entries(runner, "NEEDED")) != static


def test_a_static_program_multiplies_without_openblas(prefix, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(SQUARE))
    run(prefix.command, "compile", "m.json", "-o", "m.tvmb", cwd=tmp_path)
    program = prefix.link("gcc", HERE / "square.c", "tvmb", True, tmp_path / "a")
    assert run(program, tmp_path / "m.tvmb") == "32\n"


@pytest.mark.parametrize("header", ["runtime.h", "kernel.h", "compiler.h"])
@pytest.mark.parametrize("standard", ["c99", "c17", "c++11", "c++20"])
def test_each_header_compiles_alone_and_strictly(prefix, header, standard, tmp_path):
    source = tmp_path / ("a.cc" if "+" in standard else "a.c")
    source.write_text(f"#include <tvmb/{header}>\n")
    strict = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    run("gcc", *strict, source, *prefix.flags("--cflags", "tvmb"))


def test_the_runtime_needs_only_the_c_library(prefix):
    needed = dynamic_entries(prefix.libraries / "libtvmb.so", "NEEDED")
    names = {name.partition(".")[0] for name in needed if not name.startswith("ld-")}
    assert names <= {"libc", "libm", "libdl", "libpthread"}
    assert "-ljansson" not in prefix.flags("--static", "--libs", "tvmb")


def test_the_command_comes_with_its_man_page_and_completion(prefix):
    for path, flag in {
        "man1/tvmb.1": "--man-page",
        "bash-completion/completions/tvmb": "--bash-completion",
    }.items():
        assert next(prefix.folder.rglob(path)).read_text() == run(prefix.command, flag)


def test_the_command_is_of_the_version_that_pkg_config_tells(prefix):
    assert prefix.flags("--modversion", "tvmb")[0] in run(prefix.command, "--version")
