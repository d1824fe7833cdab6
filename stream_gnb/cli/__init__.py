"""The `stream-gnb` command. Each subcommand is a module here, and keeps its heavy imports inside itself."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.interruption import exiting_on_ctrl_c
from stream_gnb.errors import StreamGNBError

COMMANDS = (
    "demo",
    "run",
    "compare",
    "inspect",
    "merge",
    "serve",
    "status",
    "export",
    "reset",
    "replay",
    "send",
    "tail",
    "broker",
)


def command_named(name: str) -> click.Command:
    command: click.Command = import_module(f"{__name__}.{name}").command
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return command_named(cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with exiting_on_ctrl_c():
                return super().invoke(ctx)
        except StreamGNBError as error:
            raise click.ClickException(as_flags(str(error))) from None
        except BrokenPipeError:
            raise  # As after `| head`: click ends quietly.
        except OSError as error:
            where = f"{click.format_filename(error.filename)}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="stream-gnb", prog_name="stream-gnb")
def main() -> None:
    """Gaussian Naive Bayes that learns as it predicts, from a file or a Kafka topic.

    \b
    Example:
      stream-gnb demo
      stream-gnb run payments.csv --label fraud --model payments.gnb
    """
    # numba makes many objects. Collecting them takes a second of a compile, and a tenth of one at the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
