"""The command in a shell: its man page, completion, progress and signals."""

import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from command_line import ENCODER, compiled, refuse, snapshot, succeed, write_graph
from command_line import in_tmp_path as in_tmp_path

ERASE = b"\r\x1b[K"


def subcommands():
    return re.findall(r"^  ([a-z]+) ", succeed("--help"), re.MULTILINE)


def flags_of(*subcommand):
    return re.findall(r"^ .{5}(--[\w-]+)", succeed(*subcommand, "--help"), re.MULTILINE)


def test_the_man_page_is_clean_and_has_every_flag():
    groff = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou"]
    page = subprocess.run(groff, input=succeed("--man-page"), capture_output=True, text=True)
    assert (page.returncode, page.stderr) == (0, "")
    sections = page.stdout.split("\n   tvmb ")[1:]
    for name, section in zip(subcommands(), sections, strict=True):
        assert section.startswith(name)
        assert set(re.findall(r"--[\w-]+", section)) >= set(flags_of(name)) - {"--help"}
    assert "-i 'mask=[[1, 1, 0]]'" in page.stdout


def complete(*words):
    script = """source <(tvmb --bash-completion); [[ $(complete -p tvmb) == *_tvmb* ]]
        COMP_WORDS=(tvmb "$@") COMP_CWORD=$#; _tvmb; printf '%s\\n' "${COMPREPLY[@]}" """
    printed = subprocess.check_output(["bash", "-c", script, "bash", *words], text=True)
    return sorted(filter(None, printed.splitlines()))


def test_bash_completes_subcommands_flags_and_values():
    Path("my model.tvmb").touch()
    assert complete("") == sorted(subcommands())
    assert complete("-") == sorted(flags_of())
    for name in subcommands():
        assert complete(name, "-") == sorted(flags_of(name))
    assert complete("run", "m") == complete("run", "-i", "x", "=", "m") == ["my model.tvmb"]
    assert complete("run", "a", "--threads", "") == []
    assert complete("compile", "--emit", "t") == ["text", "tvmb"]
    assert complete("compile", "--emit", "=") == ["json", "text", "tvmb"]
    assert "fuse" in complete("compile", "--disable-pass", "=", "f")


class Terminal:
    """The command, with a terminal for its standard error."""

    def __init__(self, *arguments, **options):
        self.descriptor, theirs = pty.openpty()
        self.process = subprocess.Popen(["tvmb", *arguments], stderr=theirs, **options)
        os.close(theirs)
        self.shown = b""

    def read_until(self, words):
        while words not in self.shown:
            self.shown += os.read(self.descriptor, 1 << 16)

    def finish(self):
        with pytest.raises(OSError, match="Input/output"):  # once the other end has closed
            self.read_until(b"\0")
        os.close(self.descriptor)
        return self.process.wait()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compile graph.json -o again.tvmb", b"compiling, after fuse"),
        ("bench model.tvmb -n 4", b" ]  75%"),
        ("profile model.tvmb -n 4", b" ]  75%"),
        ("tune model.tvmb -o records", b"tuning ["),
    ],
)
def test_progress_shows_on_a_terminal_only_and_is_erased(line, words):
    compiled(write_graph({"x": ("f32", [2])}))
    succeed(*line.split())
    terminal = Terminal(*line.split(), stdout=subprocess.DEVNULL)
    assert terminal.finish() == 0
    assert words in terminal.shown
    assert terminal.shown.endswith(ERASE)


def endless_model():
    nodes = [{"op": "cos", "inputs": ["v"], "outputs": ["next"]}]
    body = {"parameters": ["v"], "nodes": nodes, "condition": "go", "results": ["next"]}
    loop = {"op": "while", "inputs": ["go", "x"], "outputs": ["y"], "body": body}
    return compiled(write_graph({"go": ("bool", []), "x": ("f32", [4])}, [loop], ["y"]))


@pytest.mark.parametrize("line", ["run --random", "bench", "profile", "tune -o records"])
def test_a_timeout_stops_an_endless_loop(line):
    assert "0.02 s" in refuse(*line.split(), endless_model(), "--timeout", "0.02")


def with_default_signals():
    """A shell starts its background jobs with SIGINT ignored, and the command respects that."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_an_endless_loop_and_erases_the_progress(number):
    terminal = Terminal("run", endless_model(), "--random", preexec_fn=with_default_signals)
    terminal.read_until(b"running")
    terminal.process.send_signal(number)
    assert terminal.finish() == -number
    assert terminal.shown.endswith(ERASE)


def wait_for(pattern, process):
    while not any(Path().glob(pattern)):
        assert process.poll() is None
        time.sleep(0.0002)


def test_ctrl_c_during_a_write_leaves_the_old_file_and_no_other():
    run = ["run", compiled(write_graph({"x": ("i64", ["n"])})), "-o", "."]
    succeed(*run, "--dim", "n=1")
    before = snapshot()
    process = subprocess.Popen(
        ["tvmb", *run, f"--dim=n={1 << 24}"], preexec_fn=with_default_signals
    )
    wait_for(".tvmb-*", process)
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    was_midway = any(path.stat().st_size < 8 << 24 for path in Path().glob(".tvmb-*"))
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    status = process.wait()
    if not was_midway:
        pytest.skip("the write was over before it could be interrupted")
    assert status == -signal.SIGINT
    assert snapshot() == before


def test_ctrl_c_ends_the_python_that_reads_a_pt2_file_and_removes_its_folder():
    Path("model.pt2").write_text("PK")
    script = '#!/bin/sh\ntouch "$5.part"; echo $$ >id; mv id pid; exec sleep 60\n'
    Path("python3").write_text(script)
    Path("python3").chmod(0o755)
    environment = {**os.environ, "TMPDIR": ".", "PATH": f".:{os.environ['PATH']}"}
    compiled(ENCODER)
    before = snapshot()
    command = ["tvmb", "compile", "model.pt2", "-o", "model.tvmb"]
    process = subprocess.Popen(command, env=environment, preexec_fn=with_default_signals)
    wait_for("pid", process)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == -signal.SIGINT
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
    Path("pid").unlink()
    assert (snapshot(), list(Path().glob("tvmb-*"))) == (before, [])
