import numpy as np
import pytest

from stream_gnb.model import Coded, Rows, StreamingGNB
from stream_gnb.stream.feature_watch import MOST_WATCHED, WINDOW, FeatureWatch


def payments(count, seed=0):
    """A steady stream with all that might pass for a change: skew, gaps, zeros, outliers and a clock."""
    rng = np.random.default_rng(seed)
    return {
        "amount": rng.lognormal(3, 1.3, count),
        "kilograms": rng.normal(75, 12, count),
        "signed": rng.normal(0, 5, count),
        "heavy_tail": rng.pareto(0.7, count),
        "mostly_zero": rng.lognormal(5, 2, count) * (rng.random(count) < 0.05),
        "mostly_absent": np.where(rng.random(count) < 0.03, rng.normal(9, 1, count), np.nan),
        "every_other": np.where(np.arange(count) % 2, 1.5, np.nan),
        "sentinel": np.where(rng.random(count) < 0.002, 1e18, rng.normal(100, 5, count)),
        "hour": (14 + np.arange(count) // 700) % 24.0,
    }


def rows_of(columns, **more):
    return Rows(list(columns), np.column_stack(list(columns.values())), **more)


def watched(watch, rows, size=500, unused=None):
    """Every feature that was warned of after any batch."""
    warned = {}
    for start in range(0, len(rows), size):
        events = np.arange(start, min(start + size, len(rows)))
        watch.observe(rows, events, unused and dict.fromkeys(unused, len(events)))
        warned |= watch.warnings()
    return warned


@pytest.fixture
def watch():
    watch = FeatureWatch()
    assert not watched(watch, rows_of(payments(1_500)))
    return watch


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_stream_is_warned_of_nothing(seed):
    assert not watched(FeatureWatch(), rows_of(payments(60_000, seed)), size=250)


@pytest.mark.parametrize(
    ("name", "factor", "words"),
    [
        ("amount", 100, "may have changed its unit"),
        ("amount", 0.01, "may have changed its unit"),
        ("kilograms", 2.2, "may have changed its unit"),
        ("signed", 1_000, "may have changed its unit"),
        ("sentinel", 1_000, "may have changed its unit"),
        ("amount", np.nan, "has vanished"),
        ("amount", 0, "is always 0"),
    ],
)
def test_a_change_is_warned_of_soon_for_long_and_until_it_is_undone(watch, name, factor, words):
    def changed(count):
        columns = payments(count, seed=1)
        return rows_of(columns | {name: columns[name] * factor})

    watched(watch, changed(250))
    assert list(watch.warnings()) == [name]
    assert watch.warnings()[name].startswith(f'"{name}" {words}')
    watched(watch, changed(5_000))
    assert list(watch.warnings()) == [name]
    watched(watch, rows_of(payments(1_000, seed=2)))
    assert not watch.warnings()


def test_a_change_that_lasts_becomes_the_normal(watch):
    columns = payments(150_000)

    watched(watch, rows_of(columns | {"kilograms": columns["kilograms"] * 2.2}), size=1_500)

    assert not watch.warnings()


def test_a_large_batch_is_judged_by_its_end_at_the_cost_of_a_window(watch, monkeypatch):
    columns, taken, take = payments(30_000), [], Rows.take
    columns["amount"][-2_000:] *= 100
    monkeypatch.setattr(Rows, "take", lambda rows, some: taken.append(len(some)) or take(rows, some))

    assert list(watched(watch, rows_of(columns), size=30_000)) == ["amount"]
    assert sum(taken) < 2 * WINDOW


def test_a_renamed_field_has_vanished_and_appeared(watch):
    columns = payments(300)
    columns["total"] = columns.pop("amount")

    watched(watch, rows_of(columns, categories={"channel": Coded.of(["web"] * 300)}), unused=["device"])

    assert {name: sentence.split(":")[0] for name, sentence in watch.warnings().items()} == {
        "amount": '"amount" has vanished',
        "total": '"total" has appeared',
        "channel": '"channel" has appeared',
        "device": '"device" has appeared, and is not used',
    }


def test_an_unused_field_that_begins_inside_a_large_batch_has_appeared():
    watch = FeatureWatch()

    watch.observe(rows_of(payments(9_000)), np.arange(9_000), {"device": 4_000})

    assert "in 100% of recent events" in watch.warnings()["device"]


def test_a_model_is_the_past_of_a_new_watch():
    columns, model = payments(3_000), StreamingGNB(calibrated=False)
    model.process_rows(rows_of(columns, labels=Coded.of([0, 1] * 1_500)), {})
    fresh = payments(300, seed=1)
    assert not watched(FeatureWatch(model), rows_of(fresh))

    fresh["amount"] *= 100
    fresh["kg"] = fresh.pop("kilograms")
    assert set(watched(FeatureWatch(model), rows_of(fresh))) == {"amount", "kilograms", "kg"}


def test_smaller_batches_sparseness_and_restarts_change_nothing():
    dense = rows_of(payments(9_000))
    present = ~np.isnan(dense.values)
    starts = np.append(0, present.sum(axis=1).cumsum())
    sparse = Rows(dense.names, dense.values[present], columns=present.nonzero()[1], starts=starts)
    whole, pieces = FeatureWatch(), FeatureWatch()

    watched(whole, dense, size=100)
    for events in np.array_split(np.arange(9_000), 140):
        pieces.observe(sparse, events)
        pieces = FeatureWatch.from_bytes(pieces.to_bytes())

    for name, stretches in whole.seen().items():
        for seen, other in zip(stretches, pieces.seen()[name], strict=True):
            assert (other.share, other.mean) == pytest.approx((seen.share, seen.mean), rel=1e-3, abs=1e-5)


def test_watches_add_up_by_name():
    one, other = FeatureWatch(), FeatureWatch()
    watched(one, rows_of({"a": np.full(50, 2.0), "b": np.ones(50)}))
    watched(other, rows_of({"c": np.ones(50), "a": np.full(50, 4.0)}))

    recent = {name: (seen.share, seen.mean) for name, (_, seen) in (one + other).seen().items()}

    assert recent == {"a": (1, 3), "b": (0.5, 1), "c": (0.5, 1)}


def test_a_wide_stream_of_extreme_values_takes_bounded_room():
    watch = FeatureWatch()

    assert not watched(watch, rows_of({f"f{i}": np.full(400, (-1) ** i * 1e99) for i in range(3_000)}))

    assert len(watch.to_bytes()) < 50_000
    assert len(FeatureWatch.from_bytes(watch.to_bytes()).seen()) == MOST_WATCHED


def test_damaged_bytes_are_refused(watch):
    with pytest.raises(ValueError, match="watch is damaged"):
        FeatureWatch.from_bytes(watch.to_bytes().replace(b"log_sum", b"log_xxx"))
