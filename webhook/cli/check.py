import sys

import click

from webhook.cli import findings
from webhook.cli.options import REFUSED, default_namespace_option, files_option, output_option
from webhook.cli.terminal import console, print_json
from webhook.messages.wording import counted


@click.command(epilog="Example: helm template ./chart | readiness check -f -")
@files_option()
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@default_namespace_option
@output_option()
def check(paths: tuple[str, ...], strict: bool, namespace: str, output: str) -> None:
    """Give admission's verdict on files, with no cluster."""
    bundle = findings.judge(paths, namespace)
    found = bundle.findings
    errors = sum(each.refuses for each in found)
    if output == "json":
        entries = [
            {**place._asdict(), "severity": "error" if refuses else "warning", "message": message}
            for place, refuses, message in found
        ]
        print_json({"allowed": not errors, "findings": entries})
    else:
        findings.show(found, out := console())
        out.print(
            f"Checked {counted(bundle.count, 'object')}: "
            f"{counted(errors, 'error')}, {counted(len(found) - errors, 'warning')}."
        )
    if errors or (strict and found):
        sys.exit(REFUSED)
