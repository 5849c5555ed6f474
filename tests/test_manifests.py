import json

import pytest
import yaml

from tests.builders import SPEC_FIELDS
from tests.chart import CHART, INSTALL, install_yaml, template
from tests.rights import PAGE, documented, granted
from webhook.objects.names import APP
from webhook.rules.policy import PolicySpec


async def rendered(*settings):
    result = await template(*(f"--set={each}" for each in settings))
    assert result.returncode == 0, result.stderr
    return [each for each in yaml.safe_load_all(result.stdout) if each]


def of_kind(documents, kind):
    return [each for each in documents if each["kind"] == kind]


async def test_install_yaml_is_what_the_chart_renders():
    assert INSTALL.read_text() == await install_yaml(), "run: make manifests"


@pytest.mark.parametrize(
    ("file", "known"), [("rule", SPEC_FIELDS), ("policy", PolicySpec.__struct_encode_fields__)]
)
def test_the_schema_and_the_model_have_the_same_described_fields(file, known):
    definition = yaml.safe_load((CHART / "definitions" / f"{file}.yaml").read_text())
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    fields = schema["properties"]["spec"]["properties"]
    assert set(fields) == set(known)
    assert all(each["description"] for each in fields.values())


async def test_only_rules_and_policies_fail_closed_and_no_ca_bundle_can_drift():
    hooks = [hook for each in await rendered() for hook in each.get("webhooks", ())]
    closed = {hook["name"].partition(".")[0] for hook in hooks if hook["failurePolicy"] == "Fail"}
    assert closed == {"rules", "policies"}
    assert all(h["timeoutSeconds"] <= 3 and "caBundle" not in h["clientConfig"] for h in hooks)


async def test_values_reach_the_pods():
    documents = await rendered(
        "hostNetwork=true",
        "image.repository=example.com/r",
        "image.tag=t",
        "resources.limits.memory=1Gi",
    )
    for workload in of_kind(documents, "Deployment"):
        pod = workload["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        assert pod["hostNetwork"] and pod["securityContext"]["runAsNonRoot"]
        assert (container["image"], container["resources"]["limits"]["memory"]) == (
            "example.com/r:t",
            "1Gi",
        )
        assert container["securityContext"]["readOnlyRootFilesystem"]


async def test_with_cert_manager_the_server_reads_files_and_loses_its_rights_to_secrets():
    documents = await rendered("certManager.enabled=true")
    pod = of_kind(documents, "Deployment")[0]["spec"]["template"]["spec"]
    serving = of_kind(documents, "Certificate")[-1]
    assert "--cert-dir=/certs" in pod["containers"][0]["args"]
    assert pod["volumes"][-1]["secret"]["secretName"] == serving["spec"]["secretName"]
    assert "secrets" not in str(of_kind(documents, "Role"))
    annotations = [each["metadata"]["annotations"] for each in documents if "webhooks" in each]
    injected = [each["cert-manager.io/inject-ca-from"] for each in annotations]
    assert injected == ["readiness-system/node-readiness-webhook"] * 2


@pytest.mark.parametrize(
    "setting",
    ["hostNetwrok=true", "replicas=0", "image.digest=4f", "tolerationPolicy.failurePolicy=No"],
)
async def test_the_values_schema_refuses_mistakes(setting):
    result = await template("--set", setting)
    assert (result.returncode, "schema" in result.stderr) == (1, True)


async def test_helm_template_holds_nothing_that_would_uninstall_us_if_applied():
    documents = await rendered()
    assert of_kind(documents, "Job") == []
    assert [each for each in documents if "cleanup" in each["metadata"]["name"]] == []


async def server_template(*arguments):
    result = await template(*arguments)
    assert result.returncode == 0, result.stderr
    (deployment,) = of_kind(filter(None, yaml.safe_load_all(result.stdout)), "Deployment")
    return deployment["spec"]["template"]


@pytest.mark.parametrize("tag", ["1234", "20270104", "1.5", "v1"])
async def test_an_image_tag_of_digits_stays_as_written(tag, tmp_path):
    (values := tmp_path / "values.yaml").write_text(f"image: {{tag: {tag}}}")
    for arguments in (["--set", f"image.tag={tag}"], ["--values", values]):
        (container,) = (await server_template(*arguments))["spec"]["containers"]
        assert container["image"].endswith(f":{tag}")


async def test_the_usual_pod_settings_are_taken_and_leave_the_wildcard_and_our_label(tmp_path):
    own = {"key": "dedicated", "operator": "Exists"}
    affinity = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
    settings = {
        "tolerations": [own],
        "affinity": affinity,
        "podAnnotations": {"example.com/scrape": "true"},
        "podLabels": {"team": "y", "app.kubernetes.io/name": "other"},
        "priorityClassName": "mine",
    }
    (values := tmp_path / "values.json").write_text(json.dumps(settings))
    pod = await server_template("--values", values)
    assert pod["metadata"] == {
        "labels": {"team": "y", "app.kubernetes.io/name": "node-readiness-webhook"},
        "annotations": settings["podAnnotations"],
    }
    spec = pod["spec"]
    assert (spec["tolerations"][0], spec["tolerations"][-1]) == (own, {"operator": "Exists"})
    assert (spec["affinity"], spec["priorityClassName"]) == (affinity, "mine")


async def test_openshift_may_choose_the_user_and_aks_lets_the_webhooks_into_kube_system():
    assert "runAsUser" not in str(await server_template())
    configurations = [each["metadata"] for each in await rendered() if "webhooks" in each]
    assert [each["annotations"]["admissions.enforcer/disabled"] for each in configurations] == [
        "true"
    ] * 2


async def test_the_backstop_can_be_turned_off_and_the_server_may_touch_only_its_own_policy():
    kinds = {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
    assert kinds <= {each["kind"] for each in await rendered()}
    assert not kinds & {each["kind"] for each in await rendered("backstop.enabled=false")}
    granted = (each for role in of_kind(await rendered(), "ClusterRole") for each in role["rules"])
    rights = [each for each in granted if "admissionpolic" in str(each["resources"])]
    assert [(each["resources"], each["resourceNames"]) for each in rights] == [
        (["validatingadmissionpolicies"], ["node-readiness-webhook"])
    ]


def switches(values, path=""):
    for key, value in values.items():
        if isinstance(value, bool):
            yield path + key
        elif isinstance(value, dict):
            yield from switches(value, f"{path}{key}.")


SWITCHES = list(switches(yaml.safe_load((CHART / "values.yaml").read_text())))


async def rights(*flipped):
    """From the values with the fewest rights, at which only cert-manager is on."""
    on = {"certManager.enabled"}.symmetric_difference(flipped)
    result = await template(*(f"--set={each}={str(each in on).lower()}" for each in SWITCHES))
    assert result.returncode == 0, result.stderr
    return granted(result.stdout, APP)


@pytest.mark.parametrize("switch", SWITCHES)
async def test_each_value_adds_just_the_rights_on_the_security_page(switch):
    row = f"{switch}: {'false' if switch == 'certManager.enabled' else 'true'}"
    added = documented(row) if f"| `{row}` |" in PAGE.read_text() else set()
    assert await rights(switch) == documented("Always") | added
    assert added.isdisjoint(documented("Always"))


async def test_a_digest_pins_the_image():
    digest = "sha256:" + "4f" * 32
    pod = await server_template(f"--set=image.digest={digest},image.tag=t")
    assert pod["spec"]["containers"][0]["image"].endswith(f":t@{digest}")
