"""Flags that several commands share. Each is named as its setting, and has no default of its own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    """One decorator that adds these options, in this order."""

    def add_all(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return add_all


config_option = click.option(
    "--config",
    envvar="STREAM_GNB_CONFIG",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A TOML file of settings. STREAM_GNB_* variables override it, and flags override both.",
)

categorical_option = click.option(
    "--categorical",
    multiple=True,
    metavar="NAME",
    help="Count this feature's values as categories. Repeatable.",
)

# With `categorical_option`, which readers of files need even when they build no model.
model_options = together(
    click.option(
        "--calibrated/--no-calibrated",
        default=None,
        help="Learn how far to trust each feature, or be plain Naive Bayes. [default: calibrated]",
    ),
    click.option(
        "--smoothing", type=float, help="Pull towards the pooled variance; 0 is textbook. [default: 1]"
    ),
    click.option(
        "--priors", metavar="CLASS=P,...", help="Fixed class probabilities, such as ok=0.99,fraud=0.01."
    ),
    click.option("--half-life", type=float, metavar="ROWS", help="Forget by age in rows (files only)."),
    click.option("--half-life-seconds", type=float, metavar="S", help="Forget by age in time."),
    click.option("--adaptive/--no-adaptive", default=None, help="Follow drift with short memories."),
    click.option("--reasons", type=int, metavar="N", help="Add the N strongest features to each prediction."),
)

threshold_option = click.option(
    "--threshold",
    metavar="CLASS=P",
    help="Predict CLASS when its probability is at least P, and else the best other class.",
)

keep_option = click.option(
    "--keep", multiple=True, metavar="NAME", help="Copy this field to the prediction. Repeatable."
)

label_id_option = click.option(
    "--label-id", metavar="NAME", help="Where a late label holds its event's id. [default: as --id]"
)

late_label_options = together(
    click.option(
        "--label-wait-seconds", type=float, metavar="S", help="Keep an event this long for a late label."
    ),
    click.option("--label-default", metavar="CLASS", help="Learn this class when no label comes in time."),
    label_id_option,
)

registry_option = click.option(
    "--schema-registry-url",
    metavar="URL",
    help="The schema registry of Avro, Protobuf and JSON Schema records.",
)

mapping_options = together(
    click.option("--label", metavar="NAME", help="The label's column or dotted path. [default: label]"),
    click.option("--id", metavar="NAME", help="The id's column or dotted path. [default: id]"),
    click.option("--weight", metavar="NAME", help="The column or dotted path of a row's weight."),
    click.option("--features", metavar="PATH", help="The JSON object that holds the features."),
    click.option("--include", multiple=True, metavar="NAME", help="Use only these features. Repeatable."),
    click.option("--ignore", multiple=True, metavar="NAME", help="Never use this as a feature. Repeatable."),
    click.option("--numeric", multiple=True, metavar="NAME", help="Use this field as a number. Repeatable."),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark in text. [default: found]"
    ),
    click.option(
        "--missing",
        multiple=True,
        metavar="WORD",
        help="Text that means missing, in place of NA, ? and the like.",
    ),
)

connection_options = together(
    click.option(
        "--bootstrap-servers", metavar="HOST:PORT", help="Kafka's address. [default: 127.0.0.1:9092]"
    ),
    click.option(
        "--client",
        type=click.Choice(["kafka-python", "confluent"]),
        help="confluent is faster, and needs stream-gnb[fast]. [default: kafka-python]",
    ),
)

group_options = together(
    click.option(
        "--group-id", metavar="GROUP", help="Workers of a group share one model. [default: stream-gnb]"
    ),
    click.option("--input-topic", metavar="TOPIC", help="Where events come from. [default: events]"),
    click.option("--output-topic", metavar="TOPIC", help="Where predictions go. [default: predictions]"),
    click.option("--state-topic", metavar="TOPIC", help="Where the model is kept. [default: GROUP-state]"),
)
