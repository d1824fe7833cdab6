import subprocess
import sys
from importlib.metadata import version

import pytest
from click.testing import CliRunner

from stream_gnb.cli import main

COMMANDS = main.list_commands(None)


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
    assert "half_life counts rows" in result.stderr


def test_a_missing_file_is_one_line(tmp_path):
    result = CliRunner().invoke(main, ["serve", "--config", str(tmp_path / "absent.toml")])
    assert (result.exit_code, result.stderr) == (
        1,
        f"Error: {tmp_path}/absent.toml: No such file or directory\n",
    )
