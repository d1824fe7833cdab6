"""The same records give one model and the same predictions, from any file and from a topic."""

import random

import polars as pl
import pytest

from stream_gnb import StreamingGNB
from stream_gnb.plan import EventMapping
from tests.files.running import as_json_lines, stream_gnb
from tests.kafka.driver import Driver

FIELDS = {
    "amount": lambda pick, n, y: round(pick.gauss(50 + 30 * y, 20), 2),
    "count": lambda pick, n, y: pick.randrange(5 + 3 * y),
    "new_device": lambda pick, n, y: pick.random() < 0.2 + 0.5 * y,
    "price": lambda pick, n, y: f"${pick.uniform(1, 3_000 + 900 * y):,.2f}",
    "score": lambda pick, n, y: pick.choice([-999, pick.randrange(50 + 50 * y)]),
    "country": lambda pick, n, y: pick.choice(["FR", "JP", "Perú", "NA"][y:]),
    "store_id": lambda pick, n, y: pick.randrange(4 + y),
    "order_id": lambda pick, n, y: pick.randrange(10**9),
    "note": lambda pick, n, y: f"note {pick.random()}",
    "created_at": lambda pick, n, y: 1_735_689_600 + n,
    "day": lambda pick, n, y: f"2024-01-{1 + n % 28:02}",
    "serial": lambda pick, n, y: 500 + n,
}
MISSING = ("NA", "-999")


def flat_records(pick):
    """Some of the fields in some order, with some values and labels missing."""
    fields = [*pick.sample(list(FIELDS)[1:], pick.randrange(3, len(FIELDS))), "amount"]
    paths = {
        f"{group}{field}": field
        for group, field in zip(pick.choices(["", "card.", "shop.of."], k=12), fields, strict=False)
    }
    paths = dict(sorted(paths.items(), key=lambda item: item[0].rpartition(".")[0]))
    classes, gaps = pick.choice([("ok", "fraud"), (0, 1), (False, True)]), pick.choice([0, 0.2])
    for n in range(80):
        y = int(pick.random() < 0.4)
        values = {path: FIELDS[field](pick, n, y) for path, field in paths.items()}
        values = {
            path: None if n and path[-6:] != "amount" and pick.random() < gaps else v
            for path, v in values.items()
        }
        yield {"id": f"p{n}", **values, "outcome": classes[y] if pick.random() < 0.9 else None}


def nested(record, keeps_nulls):
    document = {}
    for path, value in record.items():
        if value is not None or keeps_nulls:
            *outer, key = path.split(".")
            item = document
            for step in outer:
                item = item.setdefault(step, {})
            item[key] = value
    return document


def summary(model, predictions):
    numbers = [name for name in model.features if name not in model.categorical]
    means = [model.mean(label, name) for label in model.classes for name in numbers]
    answers = [(p["id"], p["prediction"], list(p["probabilities"])) for p in predictions]
    figures = [*means, *(value for p in predictions for value in p["probabilities"].values())]
    return (model.features, model.categorical, model.class_counts, answers), figures


@pytest.mark.parametrize("seed", range(10))
def test_csv_json_lines_parquet_and_a_topic_agree(seed, tmp_path):
    pick = random.Random(seed)
    records = list(flat_records(pick))
    documents = [nested(record, keeps_nulls=seed % 2) for record in records]
    pl.DataFrame(records).write_csv(tmp_path / "data.csv")
    pl.DataFrame([nested(record, keeps_nulls=True) for record in records]).write_parquet(
        tmp_path / "data.parquet"
    )
    (tmp_path / "data.jsonl").write_text(as_json_lines(documents))

    driver = Driver(max_poll_records=pick.choice([1, 7, 16, 1_000]))
    driver.send(documents)
    driver.run(driver.start(mapping=EventMapping(label="outcome", missing=MISSING)), seconds=10)
    facts, figures = summary(driver.state().model(), driver.predictions())
    assert len(driver.predictions()) == len(records)

    for name in ("data.csv", "data.jsonl", "data.parquet"):
        model, missing = tmp_path / f"{name}.gnb", [f"--missing={word}" for word in MISSING]
        ran = stream_gnb("run", tmp_path / name, "--label", "outcome", "--model", model, *missing)
        expected = facts, pytest.approx(figures, rel=1e-7, nan_ok=True)
        assert summary(StreamingGNB.load(model), ran.predictions) == expected, ran.stderr
