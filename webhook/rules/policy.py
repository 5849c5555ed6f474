"""The NodeReadinessPolicy, and the faults that it can have itself."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import msgspec
from msgspec import field

from webhook.messages.fault import Fault
from webhook.messages.wording import listing, quoted
from webhook.objects import syntax
from webhook.objects.selectors import Selector
from webhook.objects.wire import Meta, Wire
from webhook.rules.rule import Rule


class TolerationPolicy(Wire, frozen=True):
    mode: str = "Warn"
    exempt_namespaces: tuple[str, ...] = ()


class SelectorKeys(Wire, frozen=True):
    priority: int = 0
    keys: tuple[str, ...] = ()


class AliasPool(Wire, frozen=True, dict=True):
    node_selector: Selector = field(default_factory=Selector)
    names: tuple[str, ...] = ()
    order: str = "Ascending"
    hash_suffix: bool = False

    @cached_property
    def sorted_names(self) -> list[str]:
        return sorted(self.names, reverse=self.order == "Descending")


class PolicySpec(Wire, frozen=True):
    tolerations: TolerationPolicy = TolerationPolicy()
    selector_keys: tuple[SelectorKeys, ...] = ()
    node_aliases: tuple[AliasPool, ...] = ()

    def faults(self) -> Iterator[Fault]:
        for index, level in enumerate(self.selector_keys):
            for key in level.keys:
                if not syntax.is_label_key(key):
                    cause = f"{quoted(key)} is not a valid label key"
                    yield Fault(f"spec.selectorKeys[{index}].keys", cause, syntax.WORD_ADVICE)
        for index, pool in enumerate(self.node_aliases):
            where = f"spec.nodeAliases[{index}]"
            yield from syntax.selector_faults(f"{where}.nodeSelector", pool.node_selector)
            for name in pool.names:
                if not (name and syntax.is_label_value(name)):
                    cause = f"{quoted(name)} cannot be a label"
                    yield Fault(f"{where}.names", cause, syntax.WORD_ADVICE)
        uses = Counter(name for pool in self.node_aliases for name in pool.names)
        for name in (name for name, count in uses.items() if count > 1):
            yield Fault("spec.nodeAliases", f"{quoted(name)} is listed more than once", "Keep one.")

    def violations(self, rule: Rule) -> Iterator[Fault]:
        """Where `rule` goes against `selectorKeys`."""
        if not self.selector_keys:
            return
        allowed = {level.priority: level.keys for level in self.selector_keys}
        priority = rule.spec.priority
        if priority not in allowed:
            yield Fault(
                "spec.priority",
                f"the policy does not list priority {priority}",
                f"Use one of {listing(map(str, allowed), 10)}, or add it to selectorKeys.",
            )
            return
        for key in rule.spec.node_selector.allowed:
            if key not in allowed[priority]:
                yield Fault(
                    "spec.nodeSelector",
                    f"the policy does not allow {quoted(key)} at priority {priority}",
                    f"Use {listing(allowed[priority], 10)}, or another priority.",
                )


class Policy(Wire, frozen=True):
    metadata: Meta = Meta()
    spec: PolicySpec = PolicySpec()

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> Policy:
        return msgspec.json.decode(raw, type=cls)

    @property
    def key(self) -> str:
        return self.metadata.name

    @property
    def version(self) -> str:
        return self.metadata.resource_version
