"""The commands of docs/running-it.md run as written, and do what the page says."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from stream_gnb import StreamingGNB
from stream_gnb.kafka import KafkaSettings, export_model, read_topic
from stream_gnb.plan import Plan, Role

PAGE = (Path(__file__).parents[2] / "docs" / "running-it.md").read_text(encoding="utf-8")


def weight(model):
    return sum(model.class_counts.values())


def test_the_page_from_a_backtest_to_a_trial(bootstrap_servers, tmp_path):
    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S))
    script = f'stream-gnb() {{ "{sys.executable}" -m stream_gnb "$@"; }}\n{commands}'
    environment = os.environ | {"STREAM_GNB_BOOTSTRAP_SERVERS": bootstrap_servers}
    run = subprocess.run(
        ["bash", "-o", "pipefail", "-ec", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert re.search(r"amount.*vanished", run.stdout)
    assert re.search(r"total.*appeared", run.stdout)
    assert re.search(r'"reason": .*account_days.*unknown', run.stdout)

    production = KafkaSettings(bootstrap_servers=bootstrap_servers, group_id="fraud")
    predictions = [json.loads(value) for _, value in read_topic(production, "payment-alerts")]
    live = [*range(10000, 13000), *range(20000, 23000), *range(30000, 32000), *range(40000, 43000)]
    assert Counter(prediction["id"] for prediction in predictions) == Counter(f"p{number}" for number in live)
    assert all((p["prediction"] == "fraud") == (p["probabilities"]["fraud"] >= 0.2) for p in predictions)

    model, spoilt = export_model(production), StreamingGNB.load(tmp_path / "spoilt.gnb")
    assert weight(model) == 8000 + 3 * 3000
    assert model.class_counts["fraud"] < 0.03 * weight(model) < 2000 < spoilt.class_counts["fraud"]
    trial = export_model(replace(production, group_id="fraud-trial"))
    assert trial.class_counts == model.class_counts
    assert Plan.of(trial).roles["channel"] == Role.IGNORED
