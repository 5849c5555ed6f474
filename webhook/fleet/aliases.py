"""Handing out node aliases, each to one node."""

from collections import Counter
from collections.abc import Iterable
from zlib import crc32

from msgspec.structs import replace

from webhook.objects import names, syntax
from webhook.objects.node import Node
from webhook.rules.policy import AliasPool


class Aliases:
    """A name is taken from the moment that it is promised, as its write may land at any time."""

    def __init__(self) -> None:
        self._of: dict[str, str] = {}
        self._taken: Counter[str] = Counter()
        self._unserved: dict[str, None] = {}
        self.refused: dict[str, None] = {}
        """The nodes that found every name taken, longest waiting first."""
        self._freed = False

    def named(self, node: Node, pools: Iterable[AliasPool], may_choose: bool) -> Node:
        """`node` with its alias. Choosing is safe only once every node has been through here."""
        name = node.name
        alias = node.labels.get(names.ALIAS_LABEL) or self._of.get(name)
        if not alias:
            pool = next((each for each in pools if each.node_selector.matches(node.labels)), None)
            alias = self._choose(pool, node) if pool and may_choose else None
            if pool and not alias:
                self._unserved.pop(name, None)
                (self.refused if may_choose else self._unserved)[name] = None
                return node
        if not alias or alias != self._of.get(name):
            self.forget(name)
            if not alias:
                return node
            self._of[name] = alias
            self._taken[alias] += 1
        return replace(node, labels={**node.labels, names.ALIAS_LABEL: alias})

    def forget(self, node: str) -> None:
        self._unserved.pop(node, None)
        self.refused.pop(node, None)
        if alias := self._of.pop(node, None):
            self._taken[alias] -= 1
            if not self._taken[alias]:
                del self._taken[alias]
            self._freed = True

    def due(self) -> list[str]:
        """The nodes without an alias that stand a chance of one now."""
        freed, self._freed = self._freed, False
        return [*(self.refused if freed else ()), *self._unserved]

    def _choose(self, pool: AliasPool, node: Node) -> str | None:
        lot = crc32(node.uid.encode())
        ordered = pool.sorted_names
        start = lot % len(ordered) if ordered and pool.order == "Random" else 0
        for name in ordered[start:] + ordered[:start]:
            if name not in self._taken and syntax.is_label_value(name):
                return name
        if pool.hash_suffix and ordered:
            for attempt in range(len(self._taken) + 1):
                name = names.hashed(ordered[lot % len(ordered)], f"{node.uid}/{attempt}")
                if name not in self._taken and syntax.is_label_value(name):
                    return name
        return None
