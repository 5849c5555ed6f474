"""The options and exit codes that commands share."""

from collections.abc import Callable
from typing import Any

import click

from webhook.messages.wording import printable
from webhook.objects.names import NAMESPACE

type Command = Callable[..., Any]

REFUSED = 1
_FAILURES_SHOWN = 10


class Failure(click.ClickException):
    """The command could not run."""

    exit_code = 2

    @classmethod
    def with_examples(cls, summary: str, failures: list[str]) -> Failure:
        return cls("\n".join([summary, *failures[:_FAILURES_SHOWN]]))

    def format_message(self) -> str:
        return "\n".join(map(printable, self.message.split("\n")))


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
