"""Reading Prometheus metrics, ours and the API server's."""

from prometheus_client.parser import text_string_to_metric_families


def total(text, name, **labels):
    lines = "\n".join(line for line in text.splitlines() if line.startswith(name))
    return sum(
        sample.value
        for family in text_string_to_metric_families(lines)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


async def api_metrics(client):
    return (await client.request("GET", "/metrics")).decode()


def webhook_calls(text, **labels):
    return total(text, "apiserver_admission_webhook_request_total", **labels)


def writes(text, resource, subresource=""):
    labels = {"resource": resource, "subresource": subresource}
    verbs = ("PATCH", "PUT", "APPLY")
    return sum(total(text, "apiserver_request_total", verb=verb, **labels) for verb in verbs)
