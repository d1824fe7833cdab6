import os
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from river import datasets, evaluate, metrics, naive_bayes

from stream_gnb.adapters.river import RiverGNB
from stream_gnb.cli import main


def accuracies(table):
    return dict(re.findall(r"^(\S.*?)  .* ([\d.]+%) +\S+ *$", table, re.M))


def test_the_demo_prints_the_accuracy_that_river_measures(monkeypatch):
    samples = list(datasets.Shuttle().take(1500))
    monkeypatch.setattr(datasets, "Shuttle", lambda: samples)
    models = {
        "stream-gnb": RiverGNB(),
        "River GaussianNB": naive_bayes.GaussianNB(),
    }

    result = CliRunner().invoke(main, "demo", catch_exceptions=False)

    printed = accuracies(result.stdout)
    assert list(printed) == [*models, "River linear", "River tree", "River forest"]
    assert {name: printed[name] for name in models} == {
        name: f"{evaluate.progressive_val_score(samples, model, metrics.Accuracy()).get():.2%}"
        for name, model in models.items()
    }
    ranked = re.findall(r"^(River \w+) +([\d.]+) ", result.stdout, re.M)
    best, figure = re.search(r"The best of River's is (.*), with (.*?)\. ", result.stdout).groups()
    assert (best, figure) in ranked
    assert figure == max(figure for _, figure in ranked)


@pytest.mark.usefixtures("kafka_installed")
def test_the_kafka_demo_says_that_it_compiles_predicts_the_same_and_cleans_up(tmp_path):
    (tmp_path / "temporary").mkdir()
    cold = {"TMPDIR": str(tmp_path / "temporary"), "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}

    result = subprocess.run(
        [sys.executable, "-m", "stream_gnb", "demo", "--kafka"],
        env=os.environ | cold,
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stderr
    assert "Compiling the kernels" in result.stderr
    assert "Read 49,097 predictions" in result.stderr
    assert accuracies(result.stdout)["stream-gnb on Kafka"] == accuracies(result.stdout)["stream-gnb"]
    assert not list((tmp_path / "temporary").iterdir())


def test_without_java_the_kafka_demo_says_what_to_install(tmp_path):
    result = CliRunner(env={"PATH": str(tmp_path), "JAVA_HOME": None}).invoke(main, "demo --kafka")

    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert "needs Java" in result.stderr
