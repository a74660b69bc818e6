import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from hostundo.deploy.spec.built_in import PROFILES, profile_names
from hostundo.deploy.spec.loading import load_spec


def hostundo(*words):
    """For commands that act on no host."""
    program = Path(sys.executable).with_name("hostundo")
    return subprocess.run([program, *words], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(hostundo("schema").stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_profiles_are_listed_and_printed():
    assert {"gpu-container-host", "kubernetes-node"} <= set(hostundo("profile").stdout.split())
    printed = hostundo("profile", "kubernetes-node").stdout
    assert printed == (PROFILES / "kubernetes-node.yaml").read_text()
    refused = hostundo("profile", "../demo")
    assert refused.returncode == 1 and "kubernetes-node" in refused.stderr


@pytest.mark.parametrize("name", profile_names())
def test_a_profile_is_a_valid_spec_that_never_flushes(name, validator):
    path = PROFILES / f"{name}.yaml"
    validator.validate(yaml.safe_load(path.read_text()))
    assert "firewall" not in load_spec(str(path)).sections


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("sysclt: {a.b: 1}", False),
        ("files: {/a: {contnet: x}}", False),
        ("cdi: {specs: [{kind: a.b/c, devices: [{name: a, containerEdit: {}}]}]}", False),
        ("localdns: {cluster_dns: 10.96.0.10, memory_mb: lots}", False),
        ("localdns: {cluster_dns: 10.96.0.10, memory_mb: '{{ host.data.memory }}'}", True),
        ("apt: {no_unattended_upgrade: '{{ host.data.held }}'}", True),
        ("{extends: kubernetes-node, swap: null, units: {docker.socket: null}}", True),
        ("{extends: [base.yaml], cdi: {nvidia: null}, x-anchors: 1}", True),
    ],
)
def test_the_schema_tells_typos_from_specs(text, valid, validator):
    assert validator.is_valid(yaml.safe_load(text)) == valid
