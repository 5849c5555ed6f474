"""One node, two gates, and all that can happen to them. The core is only ever seen from outside.

Rule a waits for an agent's pod and keeps watching. Rule b is a test that comes after it, and that
runs again after a reboot or a recovery.
"""

import copy
import json
import re
from functools import cache

from msgspec.structs import replace

from tests.builders import NOW, gate, rule
from tests.fleet.model import Model
from webhook.gates.patch import merge_patch
from webhook.objects import names
from webhook.objects.node import Node

GATES = {"a": gate("a"), "b": gate("b")}
STEP_SECONDS = 3
"""So short that no history of steps alone outlasts the 30 s that a kubelet gets."""
LONG_SECONDS = 700
"""Longer than a grace period and a deadline."""

CHANGES_TO_RULES = ("waive a", "waive b", "suspend a", "fill the budget", "misspell a")
SWITCHES = (*CHANGES_TO_RULES, "exempt", "delete the DaemonSet", "lose contact", "lose the leader")
"""Each of these is undone by happening again."""
REPORTS = ("a is well", "a is sick", "a is silent", "b is well", "b is sick")
EVENTS = (*REPORTS, "reboot", "reboot unnoticed", "wait long", *SWITCHES)


@cache
def rules_for(switches, settings):
    shared = {"maxDisrupted": 0 if "fill the budget" in switches else None, **dict(settings)}
    typo = {"typo": "1"} if "misspell a" in switches else None
    suspend = "suspend a" in switches
    again = ["Reboot", "Recovery"]
    rules = [
        rule("a", agents=["x"], allocatable=typo, suspend=suspend, cordon=True, **shared),
        rule("b", "a", enforcementMode="bootstrap-only", recheckAfter=again, **shared),
    ]
    ready = [{"type": "Ready", "requiredStatus": "True"}]
    rules += [
        rule(f"waive-{name}", key=name, priority=1, suspend=True, conditions=ready)
        for name in GATES
        if f"waive {name}" in switches
    ]
    return {each.name: each for each in rules}


class World(Model):
    rules_for = staticmethod(rules_for)

    def __init__(self, settings, rules_come_first):
        super().__init__(on_write=lambda machine, old: None)
        self.settings, self.switches = tuple(settings.items()), frozenset()
        self.rules = self.rules_for(self.switches, self.settings) if rules_come_first else {}
        self.advance(0)
        self.register("n", "gpu")
        self.settle()
        self.rules = self.rules_for(self.switches, self.settings)
        self._pass(STEP_SECONDS)

    @property
    def node(self):
        return self.machines["n"].node

    @property
    def record(self):
        annotations = merge_patch(Node("n"), self.node)["metadata"].get("annotations", {})
        return json.loads(annotations.get(names.RECORD, "{}"))

    @property
    def key(self):
        """All that decides its future. Of times, only whether each is long past does."""

        def age(time):
            return "old" if self.now - int(time[0]) >= LONG_SECONDS else "new"

        node, machine = self.node, self.machines["n"]
        record = {**self.record, "turns": list(self.record.get("turns", ())), "boot": node.rebooted}
        statuses = {kind: status for kind, (status, _) in machine.statuses.items()}
        parts = (
            record,
            statuses,
            sorted(node.taints),
            len(node.marks),
            machine.pod and machine.pod.ready,
        )
        text = re.sub(r'(stale\\?": {[^}]*)"\w+"}', r"\1}", json.dumps(parts, sort_keys=True))
        return self.switches, re.sub(rf"{NOW // 10**5}\d{{5}}", age, text)

    def allows(self, event):
        if "lose the leader" in self.switches and event in CHANGES_TO_RULES:
            return False
        if "lose contact" in self.switches and event in (*REPORTS, "reboot unnoticed"):
            return False
        return not (event.startswith("a is") and "delete the DaemonSet" in self.switches)

    def after(self, event):
        """Each event meets a leader that has started anew, and knows only what is stored."""
        world = copy.copy(self)
        world.machines = {"n": copy.copy(self.machines["n"])}
        world.machines["n"].statuses = dict(self.machines["n"].statuses)
        if world.planner:
            world.start()
            world.settle()
            assert world.node == self.node, "law 5: a new leader judges otherwise"
        world._happen(event)
        world._pass(LONG_SECONDS if event == "wait long" else STEP_SECONDS)
        return world

    def snapshot(self):
        whole = super().snapshot()
        missing = "delete the DaemonSet" in getattr(self, "switches", ())
        return replace(whole, daemon_sets={}, pods={}) if missing else whole

    def _with_tolerations(self):
        return self.template

    def _pass(self, seconds):
        self.advance(0)
        self.settle()
        self.advance(seconds)
        self.settle()

    def _happen(self, event):
        self.switches ^= {event} if event in SWITCHES else set()
        self.rules, is_on = self.rules_for(self.switches, self.settings), event in self.switches
        match event:
            case "a is well" | "a is sick":
                self.run_pod("n", event == "a is well")
            case "a is silent" | "delete the DaemonSet":
                self.machines["n"].pod = None
            case "b is well" | "b is sick":
                self.report("n", b=str(event == "b is well"))
            case "reboot":
                self.switches -= {"lose contact"}
                self.lose_contact("n")
                self._pass(1)
                if self.machines["n"].pod:
                    self.run_pod("n", False)
                self.store("n", replace(self.node, boot_id=str(self.now)))
                self.report("n", Ready="True")
            case "reboot unnoticed":
                self.store("n", replace(self.node, boot_id=str(self.now)))
            case "lose contact":
                self.lose_contact("n") if is_on else self.report("n", Ready="True")
            case "exempt":
                labels = {**self.node.labels, names.EXEMPT_LABEL: str(is_on).lower()}
                self.store("n", replace(self.node, labels=labels))
            case "lose the leader":
                self.start()
                self.planner = None if is_on else self.planner
