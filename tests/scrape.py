"""Reading Prometheus metrics, ours and the API server's."""

from prometheus_client.parser import text_string_to_metric_families


def samples(text, name):
    lines = "\n".join(line for line in text.splitlines() if line.startswith(name))
    families = text_string_to_metric_families(lines)
    return [sample for family in families for sample in family.samples if sample.name == name]


def total(text, name, /, **labels):
    return sum(each.value for each in samples(text, name) if labels.items() <= each.labels.items())


async def api_metrics(client):
    return (await client.request("GET", "/metrics")).decode()


def webhook_calls(text, **labels):
    return total(text, "apiserver_admission_webhook_request_total", **labels)


def writes(text, resource, subresource=""):
    labels = {"resource": resource, "subresource": subresource}
    verbs = ("PATCH", "PUT", "APPLY")
    return sum(total(text, "apiserver_request_total", verb=verb, **labels) for verb in verbs)
