"""The shell examples of docs/files.md run, and print what the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from stream_gnb.kafka import read_topic

PAGE = (Path(__file__).parents[2] / "docs" / "files.md").read_text()
*LOCAL, ON_KAFKA = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
PLAN, _ = re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)


def shell(script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, env=environment)
    assert ran.returncode == 0, ran.stderr
    return ran


def test_the_local_examples_run():
    ran = shell("".join(LOCAL))
    assert set(PLAN.splitlines()) <= set(ran.stderr.splitlines())
    assert '"kept":{"amount":' in ran.stdout.splitlines()[0]
    assert "2 predicted, 2 learned" in ran.stderr and "default class: 1." in ran.stderr


def test_the_kafka_example_runs(kafka_settings):
    script = ON_KAFKA.replace("127.0.0.1:9092", kafka_settings.servers)
    ran = shell(
        LOCAL[0] + script.replace("topic payments", f"topic {kafka_settings.input_topic}"),
        STREAM_GNB_GROUP_ID=kafka_settings.group_id,
        STREAM_GNB_OUTPUT_TOPIC=kafka_settings.output_topic,
    )
    assert "serve needs" not in ran.stdout
    keys = [key for key, _ in read_topic(kafka_settings, kafka_settings.output_topic)]
    assert sorted(keys) == [b"p1", b"p2", b"p3"]
