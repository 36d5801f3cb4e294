"""The code that the README and the manual show runs, page by page and in order."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import settings

import tvmb
from support.manual import ROOT, examples

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a GPU, a cluster or an installation, which other tests have.
RUN_ELSEWHERE = {"cuda.md", "ray.md", "install.md"}
HERE = [page for page in PAGES if page.name not in RUN_ELSEWHERE]

C_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <tvmb/compiler.h>

tvmb_module *module;
tvmb_executable *model;
tvmb_vm *vm;
tvmb_tensor *x, *y;
struct DLManagedTensorVersioned *theirs, *ours;

void check(tvmb_status status)
{
    if (status)
        exit(fputs(tvmb_status_message(status), stderr) | 1);
}

int main(void)
{
    check(tvmb_executable_load("model.tvmb", NULL, &model));
    check(tvmb_vm_create(model, NULL, &vm));
    check(tvmb_tensor_create(TVMB_F32, 2, (int64_t[]){2, 8}, &x));
    check(tvmb_tensor_create(TVMB_F32, 2, (int64_t[]){2, 8}, &y));
    check(tvmb_tensor_to_dlpack(x, &theirs));
    { EXAMPLE }
}
"""


def pages_with(*languages):
    chosen = [page for page in HERE if any(kind in languages for kind, _ in examples(page))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TVMB_CACHE_DIR", "")


def run_page(page, names):
    """Of shell commands, only tvmb's: the others install, test or benchmark it."""
    names |= {"tvmb": tvmb, "np": np}
    for number, (language, code) in enumerate(examples(page)):
        if language == "python":
            source = Path(f"example_{number}.py").absolute()  # TorchScript reads its source
            source.write_text(code)
            exec(compile(code, source, "exec"), names)
        elif language == "sh":
            for command in re.findall(r"^tvmb .*", code.replace("\\\n", ""), re.MULTILINE):
                subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True)


@pages_with("python", "sh")
def test_python_and_commands_run(page, monkeypatch):
    run_page(page, settings.arrange(page, monkeypatch))


@pytest.mark.models
def test_the_readme_finds_its_answer_with_the_real_model(capsys):
    run_page(ROOT / "README.md", {})
    assert capsys.readouterr().out == "Paris is the capital of France.\n"


@pytest.mark.skipif("TVMB_BUILD" not in os.environ, reason="TVMB_BUILD names no Meson build")
@pages_with("c")
def test_c_runs(page):
    settings.plain()
    build = os.environ["TVMB_BUILD"]
    flags = ["-Werror", "-I", ROOT / "include", "-L", build, f"-Wl,-rpath,{build}"]
    for code in (code for language, code in examples(page) if language == "c"):
        Path("example.c").write_text(C_PROGRAM.replace("EXAMPLE", code))
        subprocess.run(["cc", "example.c", *flags, "-ltvmb-compiler"], check=True)
        subprocess.run("./a.out", check=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`(?!\]\()", "", page.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}
