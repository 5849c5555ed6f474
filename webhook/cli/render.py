import sys

import click

from webhook.cli import findings
from webhook.cli.options import REFUSED, Failure, default_namespace_option, files_option
from webhook.cli.terminal import console, print_json
from webhook.offline import kubectl_yaml
from webhook.offline.documents import in_install_order


@click.command(epilog="Example: readiness render -f manifests/ --reverse | kubectl delete -f -")
@files_option()
@click.option("--reverse", is_flag=True, help="The exact reverse, for deleting.")
@default_namespace_option
@click.option("--output", "-o", type=click.Choice(["yaml", "json"]), default="yaml")
def render(paths: tuple[str, ...], reverse: bool, namespace: str, output: str) -> None:
    """Print files in install order, with tolerations added."""
    bundle = findings.judge(paths, namespace)
    findings.show(bundle.findings, console(stderr=True))
    if any(each.refuses for each in bundle.findings):
        sys.exit(REFUSED)
    contents = [each.content for each in in_install_order(bundle.documents, bundle.graph)]
    if reverse:
        contents.reverse()
    if output == "json":
        print_json({"apiVersion": "v1", "kind": "List", "items": contents})
        return
    try:
        sys.stdout.buffer.write(kubectl_yaml.dump(contents).encode())
    except UnicodeEncodeError as error:
        raise Failure(
            "a JSON string holds half a surrogate pair. Correct its \\u escape."
        ) from error
