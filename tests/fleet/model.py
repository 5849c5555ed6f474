"""A small cluster around the real core: it stores nodes, and plays Kubernetes and our server."""

import itertools
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from tests.builders import NOW, daemon_set, node_doc
from webhook.agents import tolerations
from webhook.fleet.planner import Planner
from webhook.fleet.snapshot import Snapshot
from webhook.gates import backstop, joining, plan
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.objects import names
from webhook.objects.conditions import NodeConditions, Reported
from webhook.objects.node import NO_NEWS, Node
from webhook.objects.pod import Pod, by_daemon_set
from webhook.objects.record import NO_RECORD
from webhook.objects.stored_record import read_record, write_record
from webhook.objects.taints import Taint, Toleration, repels
from webhook.objects.wire import timestamp
from webhook.rules.graph import Graph
from webhook.rules.listings import resolved
from webhook.rules.policy import PolicySpec
from webhook.signals.csi_drivers import CSI_NODES, CsiNode

AGENT = "agents/x"
UNREACHABLE = f"{names.UNREACHABLE}:NoSchedule"


@dataclass
class Machine:
    """The truth about a node, which our record has no part in."""

    node: Node
    statuses: dict = field(default_factory=dict)
    pod: Pod | None = None
    csi: bool = False
    has_worked: bool = False
    owes: set = field(default_factory=set)
    """The rules that it must meet before it next takes work."""
    excused: set = field(default_factory=set)
    """The gates that its own labels, or its reboot, may close outside the budget."""
    taken_out: set = field(default_factory=set)

    @property
    def open(self):
        return not any(map(repels, self.node.taints))


class Model:
    def __init__(self, on_write):
        self.now, self.rules, self.machines, self.gone = float(NOW), {}, {}, {}
        self.template = daemon_set("x")
        self.planner, self._on_write = None, on_write
        self._rules_changed()
        self.start()

    def _rules_changed(self):
        self.graph = resolved(
            Graph(self.rules.values(), self.now, dict(self.gone)), {AGENT: self.template}
        )

    def snapshot(self):
        machines = self.machines.values()
        csi = {m.node.name: [CsiNode(m.node.name, "1", "", ("d",))] for m in machines if m.csi}
        nodes = {name: each.node for name, each in self.machines.items()}
        pods = by_daemon_set([AGENT], (each.pod for each in machines if each.pod))
        return Snapshot(self.graph, nodes, {AGENT: self.template}, pods, {CSI_NODES.path: csi})

    def start(self):
        self.planner = Planner()
        self.planner.start()

    def write_rule(self, name, rule):
        if rule:
            self.rules[name] = rule
        else:
            self.gone[self.rules.pop(name).gate] = self.now + 5
        self._rules_changed()

    def advance(self, seconds):
        self.now += seconds
        self._rules_changed()

    def store(self, name, node):
        machine = self.machines[name]
        old, machine.node = (
            machine.node,
            replace(node, registering=node.has_birth_taint, news=NO_NEWS),
        )
        self._on_write(machine, old)
        if self.planner:
            self.planner.node_changed(self.snapshot(), old, machine.node, self.now)

    def admitted(self, node):
        verdicts = evaluate(self.graph, node, self.snapshot().observe(self.now), no_room)
        return plan.admitted(self.graph, node, verdicts, self.now)

    def create(self, node):
        """As the API server does it, with the birth taint and our webhook if we are up."""
        born = replace(
            node,
            taints={
                **node.taints,
                names.NOT_READY_GATE: Taint(names.NOT_READY, effect="NoSchedule"),
            },
            registering=True,
        )
        if self.planner:
            born = self.admitted(joining.as_created(born, self.now))
        return replace(born, created=self.now)

    def register(self, name, pool):
        document = node_doc(name, {"pool": pool})
        document["status"]["nodeInfo"] = {"bootID": "0", "machineID": name}
        document["status"]["conditions"][0]["lastTransitionTime"] = timestamp(self.now)
        self.machines[name] = Machine(self.create(Node.decode(msgspec.json.encode(document))))

    def relabel(self, name, pool):
        old = self.machines[name].node
        new = replace(old, labels={**old.labels, "pool": pool})
        if self.planner:
            wanted = self.admitted(
                judged := joining.as_updated(
                    self.graph, old, new, self.snapshot().observe(self.now)
                )
            )
            new = wanted if plan.closes_a_gate(judged, wanted) else new
        self.store(name, new)

    def report(self, name, **statuses):
        machine = self.machines[name]
        machine.statuses |= {kind: (status, self.now) for kind, status in statuses.items()}
        registered = {"Ready": ("True", machine.node.created)}
        said = [
            Reported(kind, status, last_transition_time=timestamp(when))
            for kind, (status, when) in (registered | machine.statuses).items()
        ]
        self.store(name, replace(machine.node, conditions=NodeConditions.of(said, False)))

    def lose_contact(self, name):
        self.report(name, Ready="Unknown")
        node, gone = self.machines[name].node, Taint(names.UNREACHABLE, "", "NoSchedule", "now")
        self.store(name, replace(node, taints={**node.taints, UNREACHABLE: gone}))

    def run_pod(self, name, ready):
        self.machines[name].pod = Pod(
            name,
            "1",
            name,
            AGENT,
            (Toleration(operator="Exists"),),
            ready,
            True,
            created=self.now,
            run=int(self.now),
        )

    def settle(self):
        """Our server, if it is up, and the node lifecycle controller, until neither has work."""
        for _ in range(50):
            if not (self._reconcile() | self._lift_kubernetes_taints()):
                return
        raise AssertionError("the writes never end")

    def _reconcile(self):
        if not self.planner:
            return False
        self.template = self._with_tolerations()
        wrote = False
        for name in itertools.chain(
            list(self.machines), self.planner.next_in_line(self.snapshot())
        ):
            node = self.machines[name].node
            wanted = self.planner.decide(self.snapshot(), PolicySpec(), node, self.now).wanted
            if wanted != node:
                # Through its stored form, so that nothing is remembered that the cluster lacks.
                text = write_record(wanted.record)
                self.store(name, replace(wanted, record=read_record(text) if text else NO_RECORD))
                wrote = True
        return wrote

    def apply_template(self, writer=""):
        """What admission stores when the owner applies the unchanged manifest, or we write."""
        sent = self.template if writer else daemon_set("x")
        injection = tolerations.inject(
            self.graph, sent, self.template, same_template=True, writer=writer
        )
        return daemon_set("x", *msgspec.to_builtins(injection.tolerations), added=injection.added)

    def _with_tolerations(self):
        if not (coming := tolerations.coming(self.graph, self.template)):
            return self.template
        stored = self.apply_template(tolerations.write_name(self.template, coming))
        # A running pod can be given more tolerations, and nothing else.
        assert set(stored.tolerations) > set(self.template.tolerations)
        return stored

    def _lift_kubernetes_taints(self):
        wrote = False
        for name, machine in self.machines.items():
            node = machine.node
            lifted = node.without_taint(names.NOT_READY_GATE).without_taint(UNREACHABLE)
            if node.ready and lifted != node and not backstop.awaited(self.graph, node):
                self.store(name, lifted)
                wrote = True
        return wrote


def cluster(*rules):
    model = Model(lambda machine, old: None)
    for each in rules:
        model.write_rule(each.name, each)
    return model


def working(count, *rules):
    """Nodes that were there first, and that meet any rule which is spelt right."""
    model = cluster()
    for name in (f"n{n:02}" for n in range(count)):
        model.register(name, "gpu")
        model.run_pod(name, True)
        model.report(name, a="True", b="True")
        model.store(name, replace(model.machines[name].node, allocatable={"gpu": "1"}))
    model.settle()
    for each in rules:
        model.write_rule(each.name, each)
    return wait(model, 700)


def wait(model, seconds=3):
    model.settle()
    model.advance(seconds)
    model.settle()
    return model


def closed(model, at="readiness.k8s.io/a:NoSchedule"):
    return [name for name, each in model.machines.items() if at in each.node.taints]
