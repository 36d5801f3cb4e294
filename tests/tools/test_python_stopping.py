"""Stopping a call from Python, by signal or timeout; and forking."""

import _thread
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import tvmb
from rows import scalar_loop
from support.json_graphs import graph, machine, node, tensor

FOR_EVER = 2**62


@pytest.fixture
def vm():
    return tvmb.VirtualMachine(tvmb.compile(scalar_loop()), timeout=60)


def wait_until_in_use(vm):
    while True:
        try:
            vm.get_outputs("main")
        except tvmb.Error as error:
            if "in use" in str(error):
                return
        time.sleep(0.001)


@contextmanager
def interrupts(vm, handler=signal.default_int_handler, send=None):
    """Another thread presses Ctrl-C once the machine is running."""

    def press():
        wait_until_in_use(vm)
        send() if send else signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, handler)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(press)
            yield
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("send", [None, _thread.interrupt_main])
@pytest.mark.parametrize("method", ["invoke", "trace", "prepare"])
def test_ctrl_c_stops_an_endless_loop(vm, method, send):
    vm.set_input("main", FOR_EVER)
    with interrupts(vm, send=send), pytest.raises(KeyboardInterrupt) as caught:
        getattr(vm, method)("main")
    assert caught.value.__context__ is None  # and not the timeout's error
    assert int(vm["main"](4)) == 6


def test_a_handler_that_returns_leaves_the_call_running(vm):
    calls = []

    def handle(number, frame):
        calls.append(number)
        if len(calls) == 3:
            raise LookupError("enough")
        threading.Timer(0.06, _thread.interrupt_main).start()

    with interrupts(vm, handle), pytest.raises(LookupError, match="enough") as caught:
        vm["main"](FOR_EVER)
    assert caught.value.__context__ is None


def test_a_handler_may_cancel(vm):
    with interrupts(vm, lambda *_: vm.cancel()), pytest.raises(tvmb.Error) as caught:
        vm["main"](FOR_EVER)
    assert caught.value.code == "cancelled"


def test_ctrl_c_works_when_another_thread_imported_the_package(tmp_path):
    tvmb.compile(scalar_loop()).save(tmp_path / "loop.tvmb")
    program = f"""
import signal, threading
importer = threading.Thread(target=__import__, args=["tvmb"])
importer.start(), importer.join()
import tvmb
call = tvmb.VirtualMachine(tvmb.load("loop.tvmb"), timeout=60)["main"]
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.05)
call({FOR_EVER})
"""
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert b"KeyboardInterrupt" in ended.stderr
    assert b"timed out" not in ended.stderr


def test_signal_handlers_run_between_the_passes_of_a_compile():
    names = [f"v{i}" for i in range(20000)]
    chain = [node("sin", [a], b) for a, b in zip(["x", *names], names, strict=False)]
    module = tvmb.from_json(graph([tensor("x")], chain, names[-1:]))
    lines = []
    before = signal.signal(signal.SIGVTALRM, lambda _, at: lines.append((at.f_code, at.f_lasti)))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        module.optimize()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    # Otherwise the call into C would end with one run of the handler, however long it took.
    assert max(map(lines.count, lines)) > 1


def test_a_timeout_is_given_changed_and_removed(vm):
    assert vm.timeout == 60
    vm.timeout = 0.01
    with pytest.raises(tvmb.Error, match=r"0\.01 seconds") as caught:
        vm["main"](FOR_EVER)
    assert caught.value.code == "timed_out"
    vm.timeout = None
    assert vm.timeout is None
    trips = 30_000_000
    assert int(vm["main"](trips)) == trips * (trips - 1) // 2


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "1"])
def test_a_bad_timeout_is_refused(vm, seconds):
    with pytest.raises(TypeError if seconds == "1" else tvmb.Error):
        vm.timeout = seconds
    assert vm.timeout == 60


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_runs_an_inherited_machine_while_another_was_running(vm):
    inherited = machine([tensor("x")], [node("sin", ["x"], "y")], ["y"], threads=2)
    x = np.arange(1 << 18, dtype=np.float32)
    expected = inherited["main"](x).numpy()

    def check():
        np.testing.assert_array_equal(inherited["main"](x), expected)
        with pytest.raises(tvmb.Error, match="in use"):
            vm.invoke("main")
        own = tvmb.VirtualMachine(tvmb.compile(scalar_loop()), timeout=60)
        with interrupts(own, lambda *_: own.cancel()), pytest.raises(tvmb.Error, match="cancel"):
            own["main"](FOR_EVER)

    child = multiprocessing.get_context("fork").Process(target=check)
    with ThreadPoolExecutor(1) as pool:
        spinning = pool.submit(vm["main"], FOR_EVER)
        wait_until_in_use(vm)
        forker = threading.Thread(target=child.start)  # which becomes the child's main thread
        forker.start()
        forker.join()
        while not spinning.done():
            vm.cancel()
            time.sleep(0.001)
    child.join()
    assert child.exitcode == 0
