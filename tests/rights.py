"""Rights as the chart grants them and as docs/security.md lists them, in one form."""

import re
from pathlib import Path

import yaml

PAGE = Path(__file__).parents[1] / "docs" / "security.md"


def granted(manifests, account):
    """Each is a verb, a resource and how far it reaches."""
    documents = [each for each in yaml.safe_load_all(manifests) if each]
    roles = {(e["kind"], e["metadata"]["name"]): e["rules"] for e in documents if "rules" in e}
    return {
        (verb, resource, "own" if "resourceNames" in rule else _REACH[binding["kind"]])
        for binding in documents
        if any(each["name"] == account for each in binding.get("subjects", ()))
        for rule in roles[binding["roleRef"]["kind"], binding["roleRef"]["name"]]
        for verb in rule["verbs"]
        for resource in rule["resources"]
    }


_REACH = {"ClusterRoleBinding": "any", "RoleBinding": "local"}


def documented(when):
    """In a row, each sentence gives verbs, a reach, and the resources as code."""
    (row,) = re.findall(rf"^\| `?{re.escape(when)}`? \| (.*?) \|", PAGE.read_text(), re.M)
    return {
        (verb, resource, reach)
        for verbs, reach, rest in re.findall(r"([\w, ]+) (any|own|local) ([^.]+)", row)
        for verb in re.findall(r"\w+", verbs.lower())
        for resource in re.findall(r"`(.+?)`", rest)
    }
