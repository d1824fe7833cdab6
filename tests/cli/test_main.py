import subprocess
import sys
from importlib.metadata import version

import pytest
from click.testing import CliRunner

from stream_gnb.cli import COMMANDS, main
from stream_gnb.cli.flags import as_flags


def test_version():
    assert CliRunner().invoke(main, ["--version"]).output == f"stream-gnb, version {version('stream-gnb')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(name):
    usage, _, example = CliRunner().invoke(main, [name, "--help"]).output.partition("Example")
    assert usage.startswith("Usage:")
    assert f"stream-gnb {name}" in example


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from stream_gnb.cli import main; main(['--help'], standalone_mode=False); "
        "print({'numpy', 'numba', 'polars', 'kafka', 'river'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert all(f"  {name} " in output for name in COMMANDS)
    assert output.endswith("set()\n")


def test_a_variable_can_name_the_config_file(tmp_path):
    (tmp_path / "gnb.toml").write_text("[model]\nhalf_life = 5")
    variables = {"STREAM_GNB_CONFIG": str(tmp_path / "gnb.toml")}
    result = CliRunner().invoke(main, ["serve", "--bootstrap-servers", "127.0.0.1:0"], env=variables)
    assert "--half-life counts rows" in result.stderr


def test_a_missing_file_is_one_line(tmp_path):
    result = CliRunner().invoke(main, ["serve", "--config", str(tmp_path / "absent.toml")])
    assert (result.exit_code, result.stderr) == (
        1,
        f"Error: {tmp_path}/absent.toml: No such file or directory\n",
    )


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Name it in `ignore` or `time_format`.", "Name it in --ignore or --time-format."),
        ("Try `encoding=cp1252` or `decimal=,`", "Try --encoding cp1252 or --decimal ,"),
        ("Raise `max_waiting`. Expected `float`.", "Raise `max_waiting`. Expected `float`."),
        (r'"a \" `label`" is not in `label`.', r'"a \" `label`" is not in --label.'),
    ],
)
def test_settings_in_a_message_become_flags_but_a_users_text_stays(message, shown):
    assert as_flags(message) == shown


@pytest.mark.parametrize(
    "start_up",
    [
        "press()",
        "try: press()\n    except KeyboardInterrupt: raise ImportError from None",
        "ctypes.CFUNCTYPE(None)(press)(); time.sleep(60)",
        "try: press()\n    except KeyboardInterrupt: pass\n    time.sleep(60)",
        "load_machine_code(press); time.sleep(60)",
    ],
    ids=["plain", "made into another error", "dropped in a callback", "swallowed", "within LLVM"],
)
def test_ctrl_c_during_start_up_exits_130(start_up):
    code = f"""
import ctypes, os, signal, time
from stream_gnb import cli
signal.signal(signal.SIGINT, signal.default_int_handler)
press = lambda: signal.raise_signal(signal.SIGINT)
def load_machine_code(meanwhile):
    from llvmlite import binding as llvm
    llvm.initialize_native_target(), llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    finished = []
    engine.set_object_cache(None, lambda _: finished.append(meanwhile()))
    engine.finalize_object()
    if not finished: os.abort()  # As LLVM may, on reading what the callback never wrote.
def start_up(name):
    {start_up}
cli.command_named = start_up
cli.main(["compare"])
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=50)
    assert (result.returncode, result.stderr) == (130, "")
