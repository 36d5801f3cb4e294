"""The other ways to build the last commit with Meson. `tools/test packaging` runs this."""

import json
import shutil

import pytest
from installing import (
    EMBED,
    EMBED_PRINTS,
    ENCODER,
    HERE,
    OPTIONS,
    Prefix,
    dynamic_entries,
    export,
    run,
)

KINDS = ["shared", "static"]


def build(source, *options, **variables):
    run("meson", "setup", "build", *options, cwd=source, **variables)
    return source / "build"


def build_on_a_bare_machine(folder, *options):
    source = export(folder / "tvmb")
    return build(
        source, *OPTIONS, *options, PKG_CONFIG_LIBDIR=folder, PKG_CONFIG_PATH="", CMAKE="false"
    )


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    # Meson would find zlib even without pkg-config.
    options = ["-Dtests=enabled", "-Dzlib=enabled", "--force-fallback-for=zlib"]
    folder = build_on_a_bare_machine(tmp_path_factory.mktemp("wraps"), *options)
    libraries = [f"{name}:{kind}_library" for name in ("tvmb", "tvmb-compiler") for kind in KINDS]
    run("meson", "compile", "-C", folder, "tvmb:executable", *libraries)
    return folder


def test_the_wraps_stand_in_for_every_missing_library(wrapped):
    exports = [f"exports_of_{kind}_tvmb-compiler" for kind in KINDS]
    run("meson", "test", "-C", wrapped, "json_meaning", "dlpack", *exports)
    included = run("ninja", "-C", wrapped, "-t", "deps")
    for header in ("jansson.h", "xxhash.h", "cmocka.h", "zlib.h"):
        assert f"/usr/include/{header}" not in included


@pytest.mark.parametrize("static", [False, True], ids=KINDS)
def test_a_wrapped_jansson_goes_inside_the_libraries(wrapped, static, tmp_path):
    prefix = Prefix(wrapped, tmp_path / "root", "--tags=runtime,devel")
    assert "-ljansson" not in prefix.flags("--static", "--libs", "tvmb-compiler")
    compiler = prefix.link("g++", HERE / "compile.cc", "tvmb-compiler", static, tmp_path / "a")
    prefix.run(compiler, ENCODER, tmp_path / "model.tvmb")


def test_the_runtime_builds_alone(wrapped, tmp_path):
    folder = build_on_a_bare_machine(tmp_path, "-Dcompiler=false")
    run("ninja", "-C", folder)
    found = json.loads(run("meson", "introspect", folder, "--projectinfo"))["subprojects"]
    assert [project["name"] for project in found] == ["xxhash"]
    prefix = Prefix(folder, tmp_path / "root")
    run(wrapped / "tools/cli/tvmb", "compile", ENCODER, "-o", tmp_path / "model.tvmb")
    runner = prefix.link("gcc", EMBED, "tvmb", False, tmp_path / "a")
    assert prefix.run(runner, tmp_path / "model.tvmb") == EMBED_PRINTS


def test_a_parent_project_gets_the_libraries_and_the_command_and_nothing_else(tmp_path):
    for file in (HERE / "parent/meson.build", EMBED, ENCODER):
        shutil.copy(file, tmp_path)
    export(tmp_path / "subprojects/tvmb")
    folder = build(tmp_path, "-Dtvmb:optimization=0", "-Dtvmb:cuda=disabled")
    run("ninja", "-C", folder, "model.tvmb", *KINDS)
    for kind in KINDS:
        assert run(folder / kind, folder / "model.tvmb") == EMBED_PRINTS
        assert ("libtvmb.so.0" in dynamic_entries(folder / kind, "NEEDED")) == (kind == "shared")

    assert json.loads(run("meson", "introspect", folder, "--tests")) == []
    commands = json.loads((folder / "compile_commands.json").read_text())
    (command,) = (entry["command"] for entry in commands if entry["output"].startswith("shared.p"))
    assert "TVMB" not in command
    assert "-fvisibility" not in command
