"""`stream-gnb broker`: a local Apache Kafka in the foreground."""

import signal
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import click


@click.command("broker")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9092, show_default=True, help="0 picks a free one."
)
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the topics here between runs. Without it they are deleted at the end.",
)
@click.option("--schema-registry", is_flag=True, help="Run a schema registry too. It forgets all at the end.")
@click.option(
    "--registry-port",
    type=click.IntRange(0, 65535),
    default=8081,
    show_default=True,
    help="0 picks a free one.",
)
def command(port: int, data_dir: Path | None, schema_registry: bool, registry_port: int) -> None:
    """Run a local Apache Kafka on 127.0.0.1, until Ctrl-C.

    It needs Java 17 or newer, and Maven to fetch Kafka the first time. The address goes to stdout once the
    broker is ready, and then the registry's URL.

    \b
    Example:
      stream-gnb broker --port 9092 --data-dir kafka-data
    """
    from stream_gnb.local.broker import LocalBroker
    from stream_gnb.local.registry import LocalRegistry
    from stream_gnb.service.logs import logging_to_stderr

    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        logging_to_stderr(),
        LocalBroker(data_dir, port=port) as broker,
        LocalRegistry(registry_port) if schema_registry else nullcontext() as registry,
    ):
        click.echo("Apache Kafka is ready. Ctrl-C stops it.", err=True)
        click.echo(broker.bootstrap_servers)
        if registry:
            click.echo(registry.url)
        while True:
            time.sleep(0.5)
            broker.check()
            if registry:
                registry.check()
