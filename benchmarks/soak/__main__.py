import time
from typing import Any

import click

from benchmarks.debezium.soak import debezium
from benchmarks.soak import brokers, growth, workers
from benchmarks.soak.rig import Options
from tests.kafka.group import CLIENTS

PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(workers.kills, workers.takeover),
        *(brokers.cluster, brokers.away, brokers.leaderless, brokers.freeze, brokers.older_kafka),
        *(growth.memory, growth.backlog, growth.markers),
        debezium,
    )
}


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--kills", default=100, type=click.IntRange(1))
@click.option("--events", default=1_000_000, help="Events over which the kills are spread.")
@click.option("--long-run", default=10_000_000, help="Events in `memory`; a multiple of 100,000.")
@click.option("--marker-hours", default=24.0, help="How many hours of commits `markers` imitates.")
@click.option("--client", "clients", multiple=True, type=click.Choice(CLIENTS), default=CLIENTS)
@click.option("--seed", default=0)
def main(parts: tuple[str, ...], **options: Any) -> None:
    """Run the named parts of the soak, or all of them.

    Example: python -m benchmarks.soak kills --kills 10 --events 100000
    """
    for name in parts or PARTS:
        start = time.monotonic()
        PARTS[name](Options(**options))
        print(f"{name}: passed in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
