"""Where a pod may run."""

from collections.abc import Mapping

from msgspec import field

from webhook.objects import names
from webhook.objects.selectors import Expression, Selector
from webhook.objects.taints import Toleration
from webhook.objects.wire import Wire


class Term(Wire, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class _Terms(Wire, frozen=True):
    node_selector_terms: tuple[Term, ...] = ()


class _NodeAffinity(Wire, frozen=True):
    required: _Terms = field(
        name="requiredDuringSchedulingIgnoredDuringExecution", default=_Terms()
    )


class _PodAntiAffinity(Wire, frozen=True):
    required: tuple[Wire, ...] = field(
        name="requiredDuringSchedulingIgnoredDuringExecution", default=()
    )


class _Affinity(Wire, frozen=True):
    node_affinity: _NodeAffinity = _NodeAffinity()
    pod_anti_affinity: _PodAntiAffinity = _PodAntiAffinity()


class SchedulingGate(Wire, frozen=True):
    name: str = ""


class Container(Wire, frozen=True):
    name: str = ""
    image: str = ""
    image_pull_policy: str = ""
    restart_policy: str = ""


class PodSpec(Wire, frozen=True):
    node_name: str = ""
    host_network: bool = False
    node_selector: dict[str, str] | None = None
    affinity: _Affinity = _Affinity()
    tolerations: tuple[Toleration, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    init_containers: tuple[Container, ...] = ()

    @property
    def sidecars(self) -> set[str]:
        return {each.name for each in self.init_containers if each.restart_policy == "Always"}

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.affinity.node_affinity.required.node_selector_terms

    @property
    def needs_a_node_to_itself(self) -> bool:
        return self.host_network or bool(self.affinity.pod_anti_affinity.required)

    @property
    def go_signals(self) -> set[str]:
        """The go signals that it runs nowhere without. Terms are alternatives."""
        by_term = [
            {each.key for each in term.match_expressions if each.operator in ("In", "Exists")}
            for term in self.terms
        ]
        asked = set(self.node_selector or ()).union(set.intersection(*by_term) if by_term else ())
        return {key for key in asked if key.startswith(names.GO_SIGNAL_PREFIX)}

    def lacking_labels(self, labels: Mapping[str, str], node_name: str) -> str:
        """What a node lacks for the pod to run there, or nothing."""
        required = Selector(self.node_selector or {}).expressions
        if unmet := [str(each) for each in required if not each.holds(labels)]:
            return " and ".join(unmet)
        fields = {**labels, "metadata.name": node_name}
        alternatives = [
            " and ".join(
                str(each)
                for each in term.match_expressions + term.match_fields
                if not each.holds(fields)
            )
            for term in self.terms
        ]
        return " or ".join(alternatives) if all(alternatives) else ""
