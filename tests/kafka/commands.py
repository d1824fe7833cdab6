"""An operator's commands, given only the connection and the group."""

from click.testing import CliRunner

from stream_gnb.cli import main


def flags_for(group):
    settings = group.settings
    return [
        "--bootstrap-servers",
        settings.servers,
        "--client",
        settings.client,
        "--group-id",
        settings.group_id,
    ]


def operate(group, command, *flags, exit_code=0):
    """What it printed."""
    result = CliRunner().invoke(main, [command, *flags_for(group), *map(str, flags)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output
