"""The programs in consumers/, run as their docstrings say."""

import json
import signal
import sys
from collections import Counter
from pathlib import Path

from stream_gnb import StreamingGNB
from tests.processes import Command

CONSUMERS = Path(__file__).parents[2] / "consumers"


def run(tmp_path, program, *arguments):
    return Command([sys.executable, CONSUMERS / program, *arguments], tmp_path / f"{program}.log")


def test_the_classifier_and_a_reader_of_its_predictions(new_group, tmp_path):
    group = new_group()
    s = group.settings
    group.feed(300)
    with run(tmp_path, "kafka_classifier.py", s.servers, s.input_topic, s.output_topic, s.group_id) as worker:
        group.wait_for_predictions()
        worker.send_signal(signal.SIGINT)
        assert worker.wait(60) == 0
        assert "300 predicted, 300 learned" in worker.log
    group.assert_exactly_once()

    aborted = group.new_producer(**{"transactional.id": s.output_topic})
    aborted.init_transactions()
    aborted.begin_transaction()
    group.send([{"id": 0, "prediction": "aborted"}], s.output_topic, aborted)
    aborted.abort_transaction()
    with run(tmp_path, "prediction_reader.py", s.servers, s.output_topic) as reader:
        assert reader.wait(60) == 0
        printed = {json.loads(label): int(count) for count, label in map(str.split, reader.log.splitlines())}
    assert printed == Counter(prediction["prediction"] for prediction in group.predictions())


def test_an_own_loop_goes_on_from_its_model_file(new_group, tmp_path):
    group = new_group()
    for _ in range(2):
        group.feed(200)
        group.send([b"not json"])
        arguments = group.settings.servers, group.settings.input_topic, tmp_path / "model.gnb"
        with run(tmp_path, "own_loop.py", *arguments) as loop:
            assert loop.wait(60) == 0
            assert (loop.log.count('"prediction"'), loop.log.count("Skipped")) == (200, 1)
    group.assert_equals_offline_fit(StreamingGNB.load(tmp_path / "model.gnb"))
