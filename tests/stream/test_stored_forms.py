"""The files in `stored` are as groups have committed them. Never write them again."""

from pathlib import Path

import pytest

from stream_gnb.stream.feature_watch import FeatureWatch
from stream_gnb.stream.scorecard import LiveScorecard

STORED = Path(__file__).parent / "stored"


def test_a_stored_scorecard_still_reads():
    """Five rows gave "fraud" 0.9, 0.6, 0.4, 0.2 and 0.1. The first and the third were fraud."""
    card = LiveScorecard.from_bytes((STORED / "scorecard").read_bytes()).all_time

    quality = card.quality()
    assert (quality.positive, quality.accuracy, quality.precision, quality.recall) == ("fraud", 0.6, 0.5, 0.5)
    assert quality.average_precision == pytest.approx((1 + 2 / 3) / 2)
    assert card.curves("fraud")[0].probabilities()[:5] == pytest.approx([0.9, 0.6, 0.4, 0.2, 0.1], abs=0.001)


def test_a_stored_watch_still_reads():
    """It saw 400 amounts of 12.5, and then 250 of 1,250."""
    watch = FeatureWatch.from_bytes((STORED / "watch").read_bytes())

    assert "its typical size is 1250, and was 1" in watch.warnings()["amount"]
