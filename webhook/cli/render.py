import json
import sys
from collections.abc import Iterable

import click

from webhook.cli import findings
from webhook.cli.options import REFUSED, Failure, default_namespace_option, files_option
from webhook.cli.terminal import console
from webhook.objects.wire import Json
from webhook.offline import kubectl_yaml
from webhook.offline.rendering import Rendering


@click.command(epilog="Example: readiness render -f manifests/ --reverse | kubectl delete -f -")
@files_option()
@click.option("--reverse", is_flag=True, help="The exact reverse, for deleting.")
@default_namespace_option
@click.option("--output", "-o", type=click.Choice(["yaml", "json"]), default="yaml")
def render(paths: tuple[str, ...], reverse: bool, namespace: str, output: str) -> None:
    """Print files in install order, with tolerations added."""
    bundle = findings.judge(paths, namespace, rendering := Rendering())
    findings.show(bundle.findings, console(stderr=True))
    if any(each.refuses for each in bundle.findings):
        sys.exit(REFUSED)
    contents = rendering.contents(bundle, reverse)
    if output == "json":
        _print_list(contents)
    elif rendering.is_unicode():
        kubectl_yaml.write(contents, sys.stdout.buffer)
    else:
        raise Failure("a JSON string holds half a surrogate pair. Correct its \\u escape.")


def _print_list(items: Iterable[Json]) -> None:
    """As `print_json` would print a List, but with only one item in memory at a time."""
    before = '{\n  "apiVersion": "v1",\n  "kind": "List",\n  "items": ['
    for item in items:
        sys.stdout.write(before + f"\n{json.dumps(item, indent=2)}".replace("\n", "\n    "))
        before = ","
    sys.stdout.write("\n  ]\n}\n")
