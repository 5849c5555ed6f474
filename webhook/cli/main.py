"""The entry point. Every import in a command's file is lazy, so help and completion load little."""

from importlib import import_module

import click

from webhook.lazy_imports import lazy_within
from webhook.objects.names import APP

_COMMANDS = (
    "status",
    "explain",
    "timeline",
    "suggest",
    "graph",
    "check",
    "render",
    "waive",
    "recheck",
    "cleanup",
    "completion",
    "demo",
    "serve",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        with lazy_within("webhook.cli"):
            command: click.Command = getattr(import_module(f"webhook.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name=APP)
def main() -> None:
    """Keep new nodes free of work until their agents are ready, in order.

    Exit status: 0 fine, warnings included; 1 refused or unhealthy; 2 could not run.
    """
