import numpy as np
import pytest

from stream_gnb import StreamingGNB
from stream_gnb.model import Coded, Rows, limits
from stream_gnb.stream.shards import group_model, process_with_shard


def labelled(count, seed=0):
    """Three classes, and four near copies of each of two signals."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=count)
    X = (
        np.repeat(random.normal(np.c_[y == 1, y == 2] * 1.2), 4, axis=1)
        + random.normal(size=(count, 8)) * 0.3
    )
    return Rows(range(8), X, labels=Coded(range(3), y))


def log_loss(model):
    rows = labelled(4000, seed=1)
    return -model.predict_log_proba_many(rows.values)[np.arange(4000), rows.labels.codes].mean()


def run_group(rows, partitions, workers, base=None):
    """Each worker's model, and the export. Workers take turns, and see each other's shards between them."""
    base = base or StreamingGNB()
    shards, models = [StreamingGNB() for _ in range(partitions.max() + 1)], [None] * workers
    for start in range(0, len(rows), 400):
        for number, shard in enumerate(shards):
            model = models[number % workers] = group_model(base, shards, models[number % workers])
            process_with_shard(
                model, shard, rows.take(start + np.flatnonzero(partitions[start : start + 400] == number)), {}
            )
    return [group_model(base, shards, model) for model in models], group_model(base, shards)


@pytest.mark.parametrize("keyed_by", ["id", "class", "something like the class"])
def test_two_workers_and_their_export_are_as_good_as_one_model(keyed_by):
    rows, one = labelled(20_000), StreamingGNB()
    one.process_rows(rows, {})
    y, anywhere = rows.labels.codes, np.random.default_rng(2).integers(4, size=len(rows))
    partitions = {"id": anywhere, "class": y}.get(keyed_by, np.where(np.arange(len(y)) % 4, y, anywhere))
    workers, export = run_group(rows, partitions, workers=2)
    assert export.class_counts == one.class_counts
    assert max(map(log_loss, [*workers, export])) < (1.12 if keyed_by == "class" else 1.05) * log_loss(one)


def test_one_partition_gives_the_model_that_its_rows_would_alone():
    rows, one = labelled(2000), StreamingGNB()
    one.process_rows(rows, {})
    _, export = run_group(rows, np.zeros(2000, int), workers=1)
    np.testing.assert_allclose(
        export.predict_proba_many(rows.values), one.predict_proba_many(rows.values), 1e-9
    )


def test_a_warm_starts_trust_stands_until_the_shards_have_gone_on_from_it():
    base, rows = StreamingGNB(), labelled(400, seed=3)
    base.process_rows(labelled(2000), {})
    assert group_model(base, [StreamingGNB()]).to_bytes() == base.to_bytes()
    assert run_group(rows, np.arange(400) % 2, 1, base)[1].steps > base.steps + 390


def test_a_shard_leaves_out_the_values_that_the_groups_model_did(monkeypatch):
    monkeypatch.setattr(limits, "MOST_VALUES_PER_CATEGORY", 3)
    base, shard = StreamingGNB(categorical=["c"]), StreamingGNB(categorical=["c"])
    base.learn_one({"c": "z"}, 0)
    rows = Rows([], np.empty((5, 0)), {"c": Coded.of("abcde")}, labels=Coded.of([0] * 5))
    predictions, refused = process_with_shard(group_model(base, [shard]), shard, rows, {})
    assert (predictions.left_out, refused, shard.category_counts(0, "c")) == (3, {}, {"a": 1, "b": 1})
