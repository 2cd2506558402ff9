"""The command line in real processes, on pipes and on a terminal. None of them has torch."""

import contextlib
import os
import signal
import subprocess
from subprocess import PIPE

import pytest
from helpers import ROOT, built, command, environment

from textfields import Field

pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")

SLOW = """
import time, textfields

@textfields.register("slow")
def slow(text):
    time.sleep(1.2 * (text == "wait"))  # past the delay before a bar appears
    return text.split()
"""
LIBRARY = "import slow, textfields; textfields.Field('slow').build_vocab(['wait'])"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('not in a serving image')")
    (tmp_path / "slow.py").write_text(SLOW)
    built(Field(), "a a é").save(tmp_path / "field.safetensors")
    with contextlib.ExitStack() as stack:

        def run(*arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, **more):
            process = subprocess.Popen(
                command(*arguments),
                cwd=tmp_path,
                env=environment(PYTHONPATH=f"{tmp_path}{os.pathsep}{ROOT}", **more),
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


def textfields(line):
    return "-m", "textfields", *line.split()


def test_a_pipeline_in_an_ascii_locale(start):
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    build = start(*textfields("build --special ñ -o new.safetensors"), **ascii_only)
    out, err = build.communicate("é a\n".encode(), timeout=60)
    assert b"'\\xf1', 'a', '\\xe9'" in out and err == b""
    encode = start(*textfields("encode new.safetensors"), **ascii_only)
    decode = start(*textfields("decode new.safetensors"), stdin=encode.stdout, **ascii_only)
    encode.stdin.write("ñ é ü\n".encode())
    encode.stdin.close()
    assert decode.communicate(timeout=60) == ("ñ é <unk>\n".encode(), b"")


def answering(start):
    process = start(*textfields("encode field.safetensors"))
    process.stdin.write(b"a\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"[2]\n"  # while its input is still open
    return process


def test_a_closed_pipe_is_quiet(start):
    process = answering(start)
    process.stdout.close()
    process.stdin.write(b"a\n")
    process.stdin.close()
    assert (process.wait(60), process.stderr.read()) == (141, b"")


def test_ctrl_c(start):
    process = answering(start)
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), process.stderr.read()) == (130, b"textfields: error: Interrupted.\n")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk(start):
    with open("/dev/full", "wb") as full:
        process = start(*textfields("encode field.safetensors"), stdout=full)
    assert process.communicate(b"a\n", timeout=60)[1].decode().splitlines() == [
        "textfields: error: No space left on device."
    ]
    assert process.returncode == 2


def test_torch_files_say_what_to_do(start):
    err = start(*textfields("build -o field.pt")).communicate(b"a\n", timeout=60)[1]
    assert b"use the suffix .safetensors" in err


@pytest.mark.parametrize(
    "arguments",
    [("-c", LIBRARY), textfields("build --import slow --tokenize slow -o slow.safetensors")],
    ids=["library", "command line"],
)
def test_a_bar_on_a_terminal_and_silence_elsewhere(start, arguments):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    processes = [start(*arguments, stderr=theirs), start(*arguments)]
    os.close(theirs)
    for process in processes:
        process.stdin.write(b"wait\n")
        process.stdin.close()
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while more := terminal.read(1024):
            shown += more
    assert [process.wait(60) for process in processes] == [0, 0]
    assert b"build_vocab: 100%" in shown and processes[1].stderr.read() == b""
