"""The examples in docs/kafka.md run as written, but for the broker's address."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "kafka.md").read_text(encoding="utf-8")


def test_the_quick_start_and_the_dry_run(start_broker, tmp_path):
    servers = start_broker().bootstrap_servers
    (shell, dry_run), (python,) = (
        re.findall(f"```{kind}\n(.*?)```", PAGE, re.S) for kind in ("sh", "python")
    )
    shell = f'stream-gnb() {{ "{sys.executable}" -m stream_gnb "$@"; }}\n{shell}{dry_run}'
    environment = os.environ | {"STREAM_GNB_BOOTSTRAP_SERVERS": servers}
    subprocess.run(["bash", "-ec", shell], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "fraud.gnb").exists()

    printed = subprocess.check_output(
        [sys.executable, "-c", python.replace("127.0.0.1:9092", servers)], text=True
    )
    *predictions, class_counts = printed.splitlines()
    assert len(predictions) == 5
    assert '"id":"a5","prediction":"fraud"' in predictions[-1]
    assert class_counts == "{'fraud': 2.0, 'ok': 2.0}"
