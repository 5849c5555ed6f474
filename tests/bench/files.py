"""`check` and `render` on inputs of several shapes, at a tenth of the limits and at the limits."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench import fleet, rig
from tests.builders import as_yaml, daemon_set_doc, pod_doc, rule_doc


def in_pool(n, **spec):
    """Pools of ten rules, each a chain."""
    return rule_doc(f"r{n}", *[f"r{n - 1}"] * bool(n % 10), select={"pool": f"p{n // 10}"}, **spec)


def mixed(rules):
    """Each rule has a DaemonSet and eight pods."""
    for n in range(rules):
        yield in_pool(n, agents=[f"a{n}"])
        yield daemon_set_doc(f"a{n}")
        yield from (pod_doc(f"p{n}-{each}") for each in range(8))


def redefined(rules):
    """Each rule is defined ten times."""
    return (in_pool(n, deadlineSeconds=60 + turn) for turn in range(10) for n in range(rules))


def selectors(rules):
    """Each rule selects ten DaemonSets, all in one namespace."""
    for n in range(rules):
        labels = {"team": f"t{n}"}
        expression = {"key": "team", "operator": "In", "values": [f"t{n}", "none"]}
        selector = {"matchLabels": labels} if n % 2 else {"matchExpressions": [expression]}
        yield in_pool(n, daemonSets=[{"namespace": "agents", "selector": selector}])
        for each in range(10):
            agent = daemon_set_doc(f"a{n}-{each}")
            agent["metadata"]["labels"] = labels
            yield agent


def dry_runs(rules):
    """Half are in dry run, and each has a DaemonSet that gets no tolerations from us."""
    for n in range(rules):
        listing = {"namespace": "agents", "name": f"a{n}", "injectTolerations": False}
        yield in_pool(n, daemonSets=[listing], dryRun=bool(n % 2))
        yield daemon_set_doc(f"a{n}")


def dry_chain(rules):
    """All are in dry run, each after the one before, and each selects a DaemonSet."""
    for n in range(rules):
        labels = {"team": f"t{n}"}
        listing = {"namespace": "agents", "selector": {"matchLabels": labels}}
        yield rule_doc(f"r{n}", *[f"r{n - 1}"] * bool(n), daemonSets=[listing], dryRun=True)
        agent = daemon_set_doc(f"a{n}")
        agent["metadata"]["labels"] = labels
        yield agent


def one_chain(rules):
    """Each rule depends on the 64 before it."""
    return (rule_doc(f"r{n}", *(f"r{m}" for m in range(max(0, n - 64), n))) for n in range(rules))


def one_taint(rules):
    """Each rule has a pool of its own, and all have the same taint."""
    return (rule_doc(f"r{n}", key="shared", select={"pool": f"p{n}"}) for n in range(rules))


def one_pool(rules):
    """Each rule has a DaemonSet, which must tolerate every gate. So `render` prints a square."""
    for n in range(rules):
        yield rule_doc(f"r{n}", agents=[f"a{n}"])
        yield daemon_set_doc(f"a{n}")


def one_pool_by_hand(rules):
    """The same, but we add no tolerations, so each rule's warning counts every DaemonSet."""
    for n in range(rules):
        listing = {"namespace": "agents", "name": f"a{n}", "injectTolerations": False}
        yield rule_doc(f"r{n}", daemonSets=[listing])
        yield daemon_set_doc(f"a{n}")


def one_cycle(rules):
    """Each rule depends on the one before it, and the first on the last. The last is refused."""
    return (rule_doc(f"r{n}", f"r{(n - 1) % rules}") for n in range(rules))


def run_last(rules):
    """Half of the rules depend on "*", and half of those are in dry run."""
    for n in range(rules):
        yield rule_doc(f"r{n}", *["*"] * (n % 2), select={"pool": f"p{n}"}, dryRun=n % 4 == 1)


def expressions(rules):
    """Each NoExecute rule has a DaemonSet, and selects pools of its own by expressions."""
    for n in range(rules):
        pools = {"key": "pool", "operator": "In", "values": [f"p{n}", f"q{n}"]}
        zones = {"key": "zone", "operator": "NotIn", "values": [f"z{n}"]}
        selector = {"matchExpressions": [zones, pools]}
        yield rule_doc(f"r{n}", effect="NoExecute", nodeSelector=selector, agents=[f"a{n}"])
        yield daemon_set_doc(f"a{n}")


def tolerant_pods(rules):
    """Ten pods for each rule, with the two tolerations that Kubernetes gives every pod."""
    usual = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
        for key in ("not-ready", "unreachable")
    ]
    for n in range(rules):
        yield in_pool(n)
        yield from (pod_doc(f"p{n}-{each}", *usual) for each in range(10))


def large(rules):
    """Pods, 63 MiB of them for 1,000 rules."""
    yield from map(in_pool, range(rules))
    owner = {"metadata": {"name": "agent", "uid": "uid"}}
    size = len(as_yaml(fleet.agent_pod(owner, "node-00000")))
    yield from (fleet.agent_pod(owner, name) for name in fleet.names(rules * 65_700 // size))


def too_many(rules):
    """It is refused."""
    return map(in_pool, range(max(rules * 100, 1001)))


SHAPES = (
    mixed,
    redefined,
    selectors,
    dry_runs,
    dry_chain,
    one_chain,
    one_taint,
    one_pool,
    one_pool_by_hand,
    one_cycle,
    run_last,
    expressions,
    tolerant_pods,
    large,
    too_many,
)


# A child's peak memory starts from its parent's, so each command gets a small parent.
_MEASURE = """
import resource, subprocess as s, sys
code = s.call(sys.argv[1:], stdout=s.DEVNULL, stderr=s.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def usage(command, file, code):
    arguments = [sys.executable, "-m", "webhook", command, "-f", file]
    printed = subprocess.check_output([sys.executable, "-c", _MEASURE, *arguments])
    exit_code, seconds, peak = map(float, printed.split())
    assert exit_code == code, (command, file)
    return seconds, peak


async def rows(options):
    sizes = options.size(1000), options.size(200)
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            files = [Path(folder, f"{shape.__name__}-{rules}.yaml") for rules in sizes]
            for file, rules in zip(files, sizes, strict=True):
                with file.open("w") as out:
                    out.writelines(as_yaml(each) for each in shape(rules))
            for command in ("check", "render"):
                code = {one_cycle: 1, too_many: 2}.get(shape, 0)
                (full, peak), (usual, _) = (usage(command, file, code) for file in files)
                work = f"{command}, {shape.__name__}, with {sizes[0]:,} rules and with {sizes[1]}"
                note = f"{files[0].stat().st_size / 2**20:.1f} MiB of input; peak {peak:.0f} MiB"
                yield rig.Row(work, "CPU s", full, usual, note=note)
