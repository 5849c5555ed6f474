"""A suggestion as YAML, with its reasons as comments."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from webhook.messages.wording import printable
from webhook.objects import names
from webhook.offline.kubectl_yaml import scalar
from webhook.reports.suggested_rule import Draft
from webhook.reports.suggestion import Suggestion

_WIDTH = 100
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9._/-]*")


def lines(suggestion: Suggestion) -> Iterator[str]:
    yield from _introduction(suggestion)
    yield from _operators(suggestion)
    for draft in suggestion.drafts:
        yield from (f"# {line}" if suggestion.shortfalls else line for line in _rule(draft))
    if suggestion.left_out:
        yield ""
        yield "# No new rule waits for these DaemonSets:"
        for key, reason in sorted(suggestion.left_out.items()):
            yield from _comment(f"{key}: {reason}.")
    if suggestion.drafts:
        yield from _autoscalers(suggestion)


def _introduction(suggestion: Suggestion) -> Iterator[str]:
    if not suggestion.drafts:
        yield from _comment("No rule to suggest: there is no agent left to wait for.")
        return
    yield from _comment(
        "Suggested rules. Read them, then preview them with kubectl apply --dry-run=server. "
        "existingNodes: Skip leaves the nodes that are in service alone. require: WhereItRuns "
        "waits for an agent only on the nodes that it runs on. require: Never lets it start on a "
        "held node, and does not wait for it."
    )
    yield "#"
    needed = ", ".join(["DNS", "the API server's tunnel", *suggestion.controllers])
    yield from _comment(
        f"Some nodes must stay ungated, and these must be able to run there: {needed}. "
        f"{suggestion.gated.reason} Windows nodes are not gated."
    )


def _operators(suggestion: Suggestion) -> Iterator[str]:
    for where, (keys, gates) in suggestion.shortfalls.items():
        yield "#"
        yield from _comment(
            f"The rules are commented out, because they would keep {', '.join(keys)} off new "
            "nodes, and we may not add tolerations to them. "
            f"Add these to {where}, keep the ones that it has, and run suggest again:"
        )
        for key, _, effect in (gate.rpartition(":") for gate in sorted(gates)):
            yield f"#   - {_flow({'key': key, 'operator': 'Exists', 'effect': effect})}"


def _rule(draft: Draft) -> Iterator[str]:
    yield "---"
    yield f"apiVersion: {names.API_VERSION}"
    yield f"kind: {names.RULE_KIND}"
    yield f"metadata: {_flow({'name': draft.name})}"
    yield "spec:"
    for name, (value, reason) in draft.fields.items():
        yield from _comment(reason, "  ")
        if name == "nodeSelector":
            yield "  nodeSelector:"
            yield f"    matchLabels: {_flow(value['matchLabels'])}"
            yield "    matchExpressions:"
            yield from (f"      - {_flow(each)}" for each in value["matchExpressions"])
        else:
            yield f"  {name}: {_flow(value)}"
    for doubt in draft.doubts:
        yield from _comment(doubt, "  ")
    yield "  daemonSets:"
    for entry, reason in draft.listings:
        yield from _comment(reason, "    ")
        yield f"    - {_flow(entry)}"


def _autoscalers(suggestion: Suggestion) -> Iterator[str]:
    yield ""
    if suggestion.taint_prefix == names.STARTUP_TAINT_PREFIX:
        yield from _comment(
            "Cluster Autoscaler needs no setting. It takes no flags on GKE and AKS, so the taints "
            "have the prefix that it knows."
        )
        return
    yield from _comment(
        "Karpenter 1.13 and later need no setting. With an older one, add these to a NodePool, but "
        "only those whose rule selects all of its nodes, since nothing else would lift them:"
    )
    yield "#   startupTaints:"
    yield from (f"#     - {_flow(each.fields['taint'].value)}" for each in suggestion.drafts)
    yield from _comment(
        f"Cluster Autoscaler 1.36 and later need --startup-taint-prefix={suggestion.taint_prefix}"
        " and older ones need these flags:"
    )
    yield from (f"#   --startup-taint={each.taint_key}" for each in suggestion.drafts)
    yield from _comment(
        "On GKE and AKS it takes no flags, so start each taint's key with "
        f"{names.STARTUP_TAINT_PREFIX} there."
    )


def _comment(text: str, indent: str = "") -> list[str]:
    start = f"{indent}# "
    return textwrap.wrap(
        printable(text.strip()),
        _WIDTH,
        initial_indent=start,
        subsequent_indent=start,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _flow(value: Any) -> str:
    """On one line, with quotes around any text that YAML would take for something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    plain = isinstance(value, str) and _PLAIN.fullmatch(value) and scalar(value) == value
    return value if plain else json.dumps(value)
