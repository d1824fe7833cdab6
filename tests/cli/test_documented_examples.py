"""The shell examples on the page about inspect and merge."""

import os
import re
import subprocess
import sys
from pathlib import Path


def without_speeds(line):
    return re.sub(r" [\d.]+[kM](?= |$)", "", line).split()


def test_the_pages_commands_print_what_it_shows(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "saved-models.md").read_text(encoding="utf-8")
    commands, shown = (re.findall(rf"```{kind}\n(.*?)```", page, re.S) for kind in ("sh", "text"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    result = subprocess.run(
        ["sh", "-ec", "".join(commands)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stderr
    printed = list(map(without_speeds, result.stdout.splitlines()))
    assert shown
    assert [line for line in "".join(shown).splitlines() if without_speeds(line) not in printed] == []
