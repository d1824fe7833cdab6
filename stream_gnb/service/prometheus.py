"""Workers' figures as Prometheus metrics. Every series has the label `worker`."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from stream_gnb.service.metrics import COMMIT_BUCKETS, Status
from stream_gnb.service.predictions import SCORE_BUCKETS

_COUNTERS: dict[str, tuple[str, Callable[[Status], float]]] = {
    "events": ("Records accepted.", lambda status: status.counts.accepted),
    "predictions": ("Predictions published.", lambda status: status.counts.predicted),
    "tombstones": ("Records with no value, skipped.", lambda status: status.counts.tombstones),
    "skipped": ("Deletes, updates with no label, and repeats.", lambda status: status.counts.skipped),
    "values_left_out": (
        "Values not learned, at a limit of the model.",
        lambda status: status.counts.left_out,
    ),
    "labels_learned": ("Labels learned.", lambda status: status.counts.learned),
    "labels_scored": ("Labels compared with a published prediction.", lambda status: status.counts.scored),
    "labels_correct": ("Scored labels that were predicted.", lambda status: status.counts.correct),
    "labels_defaulted": ("Events learned as the default class.", lambda status: status.counts.defaulted),
    "labels_orphaned": ("Labels that found no event.", lambda status: status.counts.orphans),
    "events_expired": ("Events whose label did not come in time.", lambda status: status.counts.expired),
    "events_evicted": ("Waiting rows dropped at max_waiting.", lambda status: status.counts.evicted),
    "failures": ("Errors after which the worker restored from Kafka.", lambda status: status.failures),
}
_GAUGES: dict[str, tuple[str, Callable[[Status], float | None]]] = {
    "waiting_rows": ("Rows that wait in the label join.", lambda status: status.waiting),
    "rolling_accuracy": ("Accuracy of the latest published predictions.", lambda status: status.accuracy),
    "alert_rate": ("Alerts among the latest predictions.", lambda status: status.predictions.alert_rate),
    "seconds_since_progress": (
        "What /health judges.",
        lambda status: time.monotonic() - status.progressed_at,
    ),
}
# These have further labels. Each reads a dict, whose key is a label's value, or a tuple with one for each.
_Labelled = dict[str, tuple[str, list[str], Callable[[Status], Mapping[Any, float]]]]
_LABELLED_COUNTERS: _Labelled = {
    "rejects": ("Dead letters.", ["reason"], lambda status: status.rejects),
    "unused_fields": ("Values of fields that are not in the plan.", ["field"], lambda status: status.unused),
    "class_predictions": ("Predictions of a class.", ["class"], lambda status: status.predictions.by_class),
    "confusion": ("Scored labels.", ["actual", "predicted"], lambda status: status.predictions.confusion),
}
_LABELLED_GAUGES: _Labelled = {
    "lag": ("Offsets not yet read.", ["topic", "partition"], lambda status: status.lag),
    "feature_warning": ("1 while a feature differs.", ["feature"], lambda status: status.changed_features),
}


def metric_families(statuses: Sequence[Status]) -> Iterator[Metric]:
    workers = {str(number): status for number, status in enumerate(statuses, 1)}
    kinds = (
        (CounterMetricFamily, _COUNTERS, _LABELLED_COUNTERS),
        (GaugeMetricFamily, _GAUGES, _LABELLED_GAUGES),
    )
    for family, plain, labelled in kinds:
        for name, (description, read) in plain.items():
            metric = family(f"stream_gnb_{name}", description, labels=["worker"])
            for worker, status in workers.items():
                if (value := read(status)) is not None:
                    metric.add_metric([worker], value)
            yield metric
        for name, (description, labels, read_all) in labelled.items():
            metric = family(f"stream_gnb_{name}", description, labels=["worker", *labels])
            for worker, status in workers.items():
                for key, value in read_all(status).items():
                    metric.add_metric([worker, *map(str, key if len(labels) > 1 else [key])], value)
            yield metric
    yield from _histograms(workers)


def _histograms(workers: Mapping[str, Status]) -> Iterator[Metric]:
    commits = HistogramMetricFamily("stream_gnb_commit_seconds", "Time per transaction.", labels=["worker"])
    scores = HistogramMetricFamily("stream_gnb_score", "Published probabilities.", labels=["worker", "class"])
    for worker, status in workers.items():
        buckets = zip(map(floatToGoString, COMMIT_BUCKETS), accumulate(status.commits), strict=True)
        commits.add_metric([worker], list(buckets), status.commit_seconds)
        for name, counts in status.predictions.scores.items():
            score_buckets = zip(map(floatToGoString, SCORE_BUCKETS), counts, strict=True)
            scores.add_metric([worker, name], list(score_buckets), status.predictions.score_sums[name])
    yield from (commits, scores)
