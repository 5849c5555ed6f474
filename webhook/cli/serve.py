import asyncio
import gc
import signal
from functools import partial
from pathlib import Path

import click

from webhook.admission.app import admission_app, health_app
from webhook.admission.listener import Listener
from webhook.admission.tls import Tls
from webhook.cli.logs import log_as_json
from webhook.cli.options import Failure, cluster_options, namespace_option
from webhook.cli.remote import run_connected
from webhook.cluster.caches import Caches
from webhook.cluster.certificates import CertificateKeeper
from webhook.cluster.client import Client, connect
from webhook.cluster.lease import Election
from webhook.reconciler.manager import reconcile

_PORT = click.IntRange(1, 65535)


@click.command()
@click.option(
    "--host", default="0.0.0.0", show_default=True, help="Addresses for both ports, with commas."
)
@click.option("--port", type=_PORT, default=8443, show_default=True, help="Webhooks, over TLS.")
@click.option(
    "--health-port", type=_PORT, default=8080, show_default=True, help="Probes and metrics."
)
@click.option(
    "--cert-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Serve tls.crt and tls.key from this folder, and leave caBundle to whoever made them.",
)
@click.option("--pod-name", help="The pod that this runs in, so that a successor need not wait.")
@click.option("--prefetch", is_flag=True, help="Pull images ahead on joining nodes.")
@click.option("--prefetch-secret", multiple=True, help="An image pull Secret for that. Repeatable.")
@click.option(
    "--manage-daemonsets/--no-manage-daemonsets",
    default=True,
    help="Whether to add tolerations to DaemonSets, and scheduling gates to their pods.",
)
@namespace_option
@cluster_options
def serve(
    host: str,
    port: int,
    health_port: int,
    cert_dir: Path | None,
    pod_name: str | None,
    prefetch: bool,
    prefetch_secret: tuple[str, ...],
    manage_daemonsets: bool,
    namespace: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Run the webhooks, and the reconciler while this replica leads."""
    log_as_json()
    secrets = prefetch_secret if prefetch else None
    job = partial(
        _serve, host, port, health_port, cert_dir, pod_name, namespace, secrets, manage_daemonsets
    )
    run_connected(connect(kubeconfig, context), job)


async def _serve(
    host: str,
    port: int,
    health_port: int,
    cert_dir: Path | None,
    pod_name: str | None,
    namespace: str,
    prefetch: tuple[str, ...] | None,
    manage_daemon_sets: bool,
    client: Client,
) -> None:
    caches = Caches(client, manage_daemon_sets=manage_daemon_sets)
    tls, election = Tls(), Election(client, namespace, pod_name)
    # Naming it imports it, which must be over before any review could have to wait for that.
    term = partial(reconcile, client, caches, election.leads, namespace, prefetch)
    filled, stopping = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    def obstacle() -> str | None:
        if stopping.is_set():
            return "shutting down"
        if not filled.is_set():
            return "filling the caches"
        if client.history.outdated:
            return "filling the caches again, as etcd may have been restored"
        return None if webhooks.started else "waiting for a certificate that is trusted"

    hosts, app = host.split(","), admission_app(client, caches, namespace, prefetch is not None)
    try:
        health = Listener(health_app(obstacle), hosts, health_port)
        webhooks = Listener(app, hosts, port, tls.context)
    except OSError as error:
        raise Failure(
            f"cannot listen on {host}, ports {port} and {health_port}: {error}"
        ) from error

    async def admit() -> None:
        await filled.wait()
        await tls.loaded.wait()
        await webhooks.listen()

    async def lead() -> None:
        await caches.fill()
        # What is loaded by now is long-lived. Frozen, it costs a review no garbage collection.
        gc.freeze()
        gc.set_threshold(10_000)
        filled.set()
        await election.run(term)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(health.listen())
        certificates = tasks.create_task(
            tls.follow(cert_dir)
            if cert_dir
            else CertificateKeeper(client, namespace, tls.serve).run()
        )
        admitting, leading = tasks.create_task(admit()), tasks.create_task(lead())
        await stopping.wait()
        # Give up the Lease at once, but keep the caches current until the last review is answered.
        leading.cancel()
        webhooks.should_exit = True
        if not webhooks.started:
            admitting.cancel()
        await asyncio.wait([admitting, leading])
        certificates.cancel()
        caches.stop()
        health.should_exit = True
