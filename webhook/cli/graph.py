import sys

import click

from webhook.cli import drawing, findings
from webhook.cli.options import REFUSED, cluster_options, files_option, output_option
from webhook.cli.remote import on_cluster
from webhook.cli.terminal import console, print_json
from webhook.cluster.snapshot import read_listed
from webhook.reports.rule_order import outline


@click.command(epilog="Example: readiness graph -f rules/ -o dot | dot -Tsvg > rules.svg")
@files_option(required=False)
@output_option("mermaid", "dot")
@cluster_options
def graph(paths: tuple[str, ...], output: str, kubeconfig: str | None, context: str | None) -> None:
    """Draw the rules by depth, from the cluster or from files."""
    refused = []
    if paths:
        bundle = findings.judge(paths, "default")
        refused = [each for each in bundle.findings if each.refuses]
        findings.show(refused, console(stderr=True))
        rules = bundle.drawable
    else:
        rules, _ = on_cluster(kubeconfig, context, read_listed)
    entries = outline(rules)
    if output == "json":
        print_json({"rules": entries})
    elif output == "text":
        console().print(*drawing.blocks(entries), sep="\n", soft_wrap=True)
    else:
        click.echo(drawing.mermaid(entries) if output == "mermaid" else drawing.dot(entries))
    if refused:
        sys.exit(REFUSED)
