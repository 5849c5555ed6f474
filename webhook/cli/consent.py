"""What every command that writes does first: name the cluster, say what it will do, and ask."""

import os
import sys
from collections.abc import Iterable

import click

from webhook.cli.options import REFUSED, Command, Failure
from webhook.cli.remote import Target, find_target
from webhook.cli.terminal import console, text


def consent_options(command: Command) -> Command:
    yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
    dry_run = click.option(
        "--dry-run", is_flag=True, help="Say what would be done, and change nothing."
    )
    return yes(dry_run(command))


def announced_target(kubeconfig: str | None, context: str | None) -> Target:
    """Chosen once, so that a switch of context while the question is open does not redirect us."""
    target = find_target(kubeconfig, context)
    own = f"this pod's cluster at {os.environ.get('KUBERNETES_SERVICE_HOST')}"
    name = f'context "{target.context}" at {target.server}' if target else own
    console().print(text((f"Using {name}", "bold")), soft_wrap=True)
    return target


def obtain_consent(preview: Iterable[str], yes: bool, dry_run: bool) -> None:
    """Returns only if the command should go ahead."""
    out = console()
    for line in preview:
        out.print(text(line))
    if dry_run:
        out.print("This was a dry run, so nothing was changed.")
        sys.exit(0)
    try:
        confirmed = yes or click.confirm("Go ahead?", err=True)
    except click.Abort:
        raise Failure("no answer, so nothing was changed. Pass --yes to go ahead.") from None
    if not confirmed:
        out.print("Nothing was changed.")
        sys.exit(REFUSED)
