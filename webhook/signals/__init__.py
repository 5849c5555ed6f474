"""What a rule can wait for. Each kind of signal is one file here."""

from webhook.signals.absent_taints import AbsentTaints
from webhook.signals.allocatable import Allocatable
from webhook.signals.conditions import Conditions
from webhook.signals.csi_drivers import CsiDrivers
from webhook.signals.devices import Devices
from webhook.signals.node_labels import NodeLabels
from webhook.signals.node_test import NodeTest
from webhook.signals.ready_pods import ReadyPods

KINDS = (
    ReadyPods,
    CsiDrivers,
    Conditions,
    NodeLabels,
    Allocatable,
    Devices,
    AbsentTaints,
    NodeTest,
)
"""In the order in which `explain` gives their causes: an agent's pod explains the others."""
