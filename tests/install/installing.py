"""Doing what a new user would, in a folder outside the checkout."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
ENCODER = ROOT / "tests/tools/encoder.json"
EMBED = ROOT / "docs/examples/embed.c"
EMBED_PRINTS = "1 x 4 x 3: 101.0000 50.5000 ...\n2 x 3 x 3: 101.0000 50.5000 ...\n"
OPTIONS = ["-Dwerror=true", "-Dcuda=disabled", "-Dwrap_mode=nodownload"]
# Large enough for OpenBLAS.
SQUARE = {
    "tvmb": 1,
    "functions": [
        {
            "inputs": [{"name": "x", "dtype": "f64", "shape": [32, 32]}],
            "nodes": [{"op": "matmul", "inputs": ["x", "x"], "outputs": ["y"]}],
            "outputs": ["y"],
        }
    ],
}


def run(*command, cwd=None, **variables):
    environment = {**os.environ, "PYTHONPATH": "", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, text=True, capture_output=True)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def searching_first(variable, folder):
    return {variable: os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))}


def dynamic_entries(path, kind):
    rows = (line.split() for line in run("objdump", "-p", path).splitlines())
    return {row[1] for row in rows if row[:1] == [kind]}


def export(destination):
    """Writes out the last commit."""
    run("git", "clone", "--quiet", ROOT, destination)
    shutil.rmtree(destination / ".git")
    return destination


class Prefix:
    """A build, installed under a folder."""

    def __init__(self, build, folder, *options):
        run("meson", "install", "-C", build, "--no-rebuild", "--destdir", folder, *options)
        self.folder = folder
        self.libraries = next(folder.rglob("libtvmb.a")).parent
        self.command = next(folder.rglob("bin/tvmb"), None)

    def flags(self, *arguments):
        search = searching_first("PKG_CONFIG_PATH", self.libraries / "pkgconfig")
        return shlex.split(
            run("pkg-config", *arguments, PKG_CONFIG_SYSROOT_DIR=self.folder, **search)
        )

    def link(self, compiler, source, package, static, program):
        flags = self.flags("--cflags", "--libs", package, *["--static"] * static)
        run(compiler, source, "-o", program, *["-static"] * static, *flags)
        return program

    def run(self, *command):
        return run(*command, **searching_first("LD_LIBRARY_PATH", self.libraries))
