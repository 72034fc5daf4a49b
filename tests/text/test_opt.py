import os
import subprocess
import sys
from pathlib import Path

import pytest

from shardpass.cli.common import output_file
from shardpass.cli.opt import main

PROGRAM = str(Path(__file__).parents[1] / "programs" / "reports" / "concatenate_repeated_operand.mlir")
RESHARDS = "sdy-insert-explicit-reshards"


@pytest.fixture
def opt(capsys):
    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "words",
    [
        [f"-{RESHARDS}"],
        [f"--{RESHARDS}=enable-full-version=true"],
        ["-p", f"{RESHARDS}{{enable-full-version=true}}"],
        [f"-pass-pipeline=builtin.module(func.func({RESHARDS}))", "-mlir-print-op-generic=false"],
    ],
)
def test_spellings_of_a_pass(opt, words):
    status, output, _ = opt(*words, PROGRAM)
    assert (status, output.count("= sdy.reshard")) == (0, 1)


def test_printing_flags(opt):
    flags = ["-mlir-print-op-generic", "-mlir-print-debuginfo", "-mlir-print-ir-after-all", "-mlir-timing"]
    _, output, log = opt(PROGRAM, f"-{RESHARDS}", *flags)
    assert '"sdy.reshard"' in output
    assert f'loc("{PROGRAM}":' in output
    assert f"IR Dump After {RESHARDS}" in log
    assert f"%)  {RESHARDS}" in log


def test_help_lists_passes_and_their_options(opt):
    status, output, _ = opt("-help")
    assert status == 0
    assert f"--{RESHARDS}\n" in output
    assert "enable-full-version=" in output


@pytest.mark.parametrize("words", [["-sdy-insert-explicit-reshard"], ["-p", "sdy-insert-explicit-reshard"]])
def test_bad_usage_exits_with_2(opt, words):
    status, _, log = opt(PROGRAM, *words)
    assert status == 2
    assert f"did you mean '{RESHARDS}'?" in log


def test_bad_input_leaves_the_output_alone(opt, tmp_path):
    bad, output = tmp_path / "bad.mlir", tmp_path / "out.mlir"
    bad.write_text("module {}\n// -----\nmodule {")
    output.write_text("kept")
    status, _, log = opt(bad, "-o", output, "-split-input-file")
    assert (status, output.read_text()) == (1, "kept")
    assert log.startswith(f"{bad}:3:9: error: ")
    assert opt(PROGRAM, "-o", output)[0] == 0
    assert output.read_text().startswith("module")


def test_unwritable_output(opt, tmp_path):
    status, _, log = opt(PROGRAM, "-o", tmp_path / "missing" / "out.mlir")
    assert status == 1
    assert "cannot write it" in log


def test_interrupted_output_leaves_no_trace(tmp_path):
    path = tmp_path / "out"
    path.write_text("kept")
    with pytest.raises(KeyboardInterrupt), output_file(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("out", "kept")]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("oops // expected-error {{unknown op}}", None),
        ("// expected-error-re@below {{unknown {{o.}} 'oops'}}\noops", None),
        ("oops\n// expected-error@above {{unknown op}}", None),
        ("oops // expected-error {{something else}}", "unexpected error: unknown op"),
        ("// expected-error {{unknown op}}\noops", "unexpected error: unknown op"),
        ("module {} // expected-warning {{anything}}", 'expected warning "anything" was not produced'),
    ],
)
def test_verify_diagnostics(opt, tmp_path, text, complaint):
    path = tmp_path / "test.mlir"
    path.write_text(text)
    status, _, log = opt(path, "-verify-diagnostics")
    assert (status, log) == (0, "") if complaint is None else status == 1 and complaint in log


def test_pipes():
    """Reads standard input, is quiet when its reader has left, and loads no backend."""
    script = "import sys; from shardpass.cli.opt import main; main([]); sys.exit('llvmlite' in sys.modules)"
    reader, writer = os.pipe()
    os.close(reader)
    text = Path(PROGRAM).read_text().encode("utf-16")
    done = subprocess.run([sys.executable, "-c", script], input=text, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
