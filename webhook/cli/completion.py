import sys

import click
from click.shell_completion import ShellComplete, get_completion_class

from webhook.cli.main import main

_VARIABLE = "_READINESS_COMPLETE"


@click.command(epilog="Example: echo 'eval \"$(readiness completion bash)\"' >> ~/.bashrc")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands, options, nodes and rules."""
    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(main, {}, "readiness", _VARIABLE).source())


def for_kubectl() -> None:
    """kubectl runs this as `kubectl_complete-readiness WORD...` to complete `kubectl readiness`."""
    *words, typed = sys.argv[1:] or [""]
    found = ShellComplete(main, {}, "readiness", _VARIABLE).get_completions(words, typed)
    for each in found:
        click.echo(each.value)
    # The last line tells kubectl whether to offer file names too: 0 for yes, and 4 for no.
    click.echo(":4" if found else ":0")
