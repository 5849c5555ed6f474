"""The options and exit codes that commands share."""

import re
from collections.abc import Callable
from typing import Any

import click

from webhook.messages.wording import printable, quoted
from webhook.objects.names import NAMESPACE

type Command = Callable[..., Any]

REFUSED = 1
_FAILURES_SHOWN = 10
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class Failure(click.ClickException):
    """The command could not run."""

    exit_code = 2

    @classmethod
    def with_examples(cls, summary: str, failures: list[str]) -> Failure:
        return cls("\n".join([summary, *failures[:_FAILURES_SHOWN]]))

    def format_message(self) -> str:
        return "\n".join(map(printable, self.message.split("\n")))


def as_seconds(_: click.Context, __: click.Parameter, written: str | None) -> int | None:
    if written is None:
        return None
    parts = re.findall(r"([0-9]{1,5})([dhms])", written)
    seconds = sum(int(count) * _UNITS[unit] for count, unit in parts)
    if not seconds or "".join(map("".join, parts)) != written:
        raise click.BadParameter(
            f"{quoted(written)} is not a duration. Write it as 30m, 2h or 1h30m."
        )
    return seconds


def cluster_options(command: Command) -> Command:
    kubeconfig = click.option("--kubeconfig", metavar="PATH", help="Default: as kubectl.")
    context = click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
    return kubeconfig(context(command))


namespace_option = click.option(
    "--namespace",
    "-n",
    default=NAMESPACE,
    show_default=True,
    metavar="NAME",
    help="Where the webhook is installed.",
)


default_namespace_option = click.option(
    "--namespace",
    "-n",
    default="default",
    show_default=True,
    metavar="NAME",
    help="For objects that name none.",
)


def files_option(required: bool = True) -> Callable[[Command], Command]:
    return click.option(
        "--filename",
        "-f",
        "paths",
        multiple=True,
        required=required,
        metavar="PATH",
        help="A YAML or JSON file, a folder of them, or - for standard input. Repeatable.",
    )


def output_option(*others: str) -> Callable[[Command], Command]:
    formats = click.Choice(["text", "json", *others])
    return click.option("--output", "-o", type=formats, default="text", help="Default: text.")
