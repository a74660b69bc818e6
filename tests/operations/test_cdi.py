import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.operations.base.problems import validate
from hostundo.operations.base.section import SECTIONS, Expansion
from hostundo.undo.kinds.cdi.specs import summarise
from tests.support import nvidia

ENV = {"env": ["A=1"]}
NODE = {"path": "/dev/card"}
CARD = """
cdi:
  specs:
    - kind: example.com/card
      devices:
        - name: card0
          containerEdits:
            env: [CARD=ready]
            deviceNodes: [{path: /dev/card0, hostPath: /dev/zero, permissions: rw}]
            mounts: [{hostPath: /srv/libcard.so, containerPath: /libcard.so, options: [bind, ro]}]
"""


def spec(edits=ENV, name="a", kind="example.com/card", **more):
    return {"kind": kind, "devices": [{"name": name, "containerEdits": edits}], **more}


@pytest.mark.parametrize(
    ("wanted", "version"),
    [
        (spec({"deviceNodes": [{**NODE, "permissions": "none"}]}, cdiVersion="1.0.0"), "0.3.0"),
        (spec({"mounts": [{"hostPath": "x", "containerPath": "/x", "type": "tmpfs"}]}), "0.4.0"),
        (spec(containerEdits={"deviceNodes": [{**NODE, "hostPath": "/dev/null"}]}), "0.5.0"),
        (spec(name=0), "0.5.0"),
        (spec(kind="example.com/card.v2"), "0.6.0"),
        (spec(annotations={"example.com/a": "b"}), "0.6.0"),
        (spec({"additionalGids": [44]}), "0.7.0"),
        (spec({"intelRdt": {"closID": "gold"}}), "0.7.0"),
        (spec({"intelRdt": {"enableMonitoring": True}}), "1.1.0"),
        (spec({"netDevices": [{"hostInterfaceName": "eth1", "name": "net"}]}), "1.1.0"),
        (spec({"deviceNodes": [{"path": "/dev/card*"}]}), "1.2.0"),
    ],
)
def test_the_lowest_version_is_written(wanted, version):
    models, problems = validate({"cdi": {"specs": [wanted]}})
    assert not problems
    assert models["cdi"].specs[0].document()["cdiVersion"] == version


@pytest.mark.parametrize(
    ("specs", "said"),
    [
        ([spec(kind="card")], "not a CDI kind"),
        ([spec(kind="example.com/../x")], "not a CDI kind"),
        ([spec(name="a b")], "not a device name"),
        ([spec({})], "containerEdits are empty"),
        ([spec({"env": ["A"]})], "NAME=value"),
        ([spec({"devicenodes": []})], "did you mean deviceNodes"),
        ([spec({"hooks": [{"hookName": "prestart", "path": "x"}]})], "absolute"),
        ([spec(devices=spec()["devices"] * 2)], "a is given 2 times"),
        ([spec(), spec(name="b")], "all devices of a kind in one spec"),
    ],
)
def test_bad_specs_are_refused(specs, said):
    assert said in str(validate({"cdi": {"specs": specs}})[1][0])


@pytest.mark.parametrize(
    "style",
    [{}, {"indent": 4}, {"default_flow_style": True}, {"default_flow_style": None}, {"width": 30}],
)
def test_hosts_read_yaml_as_a_real_parser_does(style):
    edits = {"env": ["A=it's # no comment", "B=a: b", "name=decoy"], "deviceNodes": [NODE]}
    document = {**spec(edits, name="0000:3b:00.0"), "annotations": {"name": "a b " * 30 + "c"}}
    text = f"# name: decoy\n---\n{yaml.safe_dump(document, **style)}".replace("\n", "\r\n")
    assert summarise(text) == ("example.com/card", ["0000:3b:00.0"], ["/dev/card"])


TEXT = st.text("ab0 é€\t\n\\\"'#:,-?[]{}|>&*!%$", max_size=12)
STYLES = st.fixed_dictionaries(
    {
        "default_flow_style": st.sampled_from([False, True, None]),
        "default_style": st.sampled_from([None, None, '"', "'"]),
        "indent": st.sampled_from([2, 4]),
        "width": st.sampled_from([20, 80]),
        "allow_unicode": st.booleans(),
    }
)


@settings(derandomize=True, database=None, max_examples=100, deadline=None)
@given(st.lists(TEXT, min_size=1, max_size=3), TEXT, STYLES, st.sampled_from(["\n", "\r\n"]))
def test_hosts_read_any_text_that_a_yaml_library_wrote(texts, last, style, newline):
    document = spec({"env": texts, "mounts": [{"hostPath": f"/{last}"}]}, annotations={"a": last})
    text = yaml.dump(document, Dumper=yaml.CSafeDumper, **style)
    assert summarise(text.replace("\n", newline)) == summarise(json.dumps(document))


@settings(derandomize=True, database=None, max_examples=200, deadline=None)
@given(st.lists(TEXT | st.sampled_from(["kind: a", "devices:", "- name: ", "  "]), max_size=6))
def test_any_text_is_a_spec_or_is_refused(pieces):
    with suppress(ValueError):
        assert isinstance(summarise("\n".join(pieces)).devices, list)


def test_hosts_read_yaml_as_people_type_it():
    text = """
kind: example.com/card   # it's ours
containerEdits: ~
devices:
  -   # the first
    name: >-
      a
    annotations:
      note: |
        - name: decoy # "
  - {name: "b",  # the second
     containerEdits: {deviceNodes: [{path: /dev/b*}, {path: /dev/b, major: null},]}}
"""
    assert summarise(text) == ("example.com/card", ["a", "b"], ["/dev/b"])


def test_hosts_read_anchors_and_keep_names_as_text():
    text = """
kind: example.com/card
devices:
  - &first {name: 010, containerEdits: {deviceNodes: [{path: /dev/card}]}}
  - {<<: *first, name: 1:30}
"""
    assert summarise(text) == ("example.com/card", ["010", "1:30"], ["/dev/card"])


def test_hosts_get_pyyaml_only_for_cdi_and_keep_it(bare):
    engine, kept = Direct(bare), "test -e /var/lib/hostundo/yaml.pack"
    bare.write("/etc/cdi/other.yaml", "kind: example.com/card\ndevices: [{name: theirs}]\n")
    engine.apply("name: plain\nsysctl: {net.ipv4.ip_forward: 1}")
    engine.plan(CARD)
    assert bare.run(kept, check=False).returncode
    engine.apply(CARD)
    bare.run(f"{kept}; hostundo check")
    bare.run("rm /var/lib/hostundo/yaml.pack")  # as on a host that 0.1.0 prepared
    assert engine.ask("check", "unchanged")["blockers"] == []


def test_any_text_in_a_spec_stays_that_text():
    text = 'a"}],"hooks":[{\n%h $(id) \\'
    models, _ = validate({"cdi": {"specs": [spec({"env": [f"A={text}"]})]}})
    expansion = Expansion(None)
    file, _ = SECTIONS["cdi"].expand(models["cdi"], expansion)
    written = json.loads(expansion.payload.source(file.wanted["content"]))
    assert written["devices"][0]["containerEdits"] == {"env": [f"A={text}"]}


def test_conflicts_block_and_a_vanished_library_is_drift(bare):
    engine = Direct(bare)
    assert [found["code"] for found in engine.plan(CARD)["warnings"]] == ["cdi-path-missing"]
    bare.run("touch /srv/libcard.so")
    rival = spec(name="card0")
    bare.write("/etc/cdi/vendor.yaml", yaml.safe_dump(rival))
    bare.write("/var/run/cdi/plugin.json", json.dumps(rival))
    bare.write("/etc/cdi/odd.yaml", "kind: example.com/card\ndevices: *elsewhere\n")
    bare.write("/etc/cdi/harmless.json", json.dumps(spec(name="card1")))
    bare.write("/etc/cdi/ignored.txt", json.dumps(rival))
    before = observe(bare)

    blockers = engine.apply(CARD, "blocked")["blockers"]
    assert sorted((found["code"], found["message"].split()[0]) for found in blockers) == [
        ("cdi-conflict", "/etc/cdi/vendor.yaml"),
        ("cdi-conflict", "/run/cdi/plugin.json"),
        ("cdi-unreadable", "/etc/cdi/odd.yaml"),
    ]

    rivals = (found["message"].split()[0] for found in blockers)
    engine.apply(CARD + "files:\n" + "".join(f"  {path}: {{absent: true}}\n" for path in rivals))
    bare.run("hostundo check && mv /srv/libcard.so /srv/moved")
    checked = bare.run("hostundo check", check=False)
    assert checked.returncode == 2 and "/srv/libcard.so" in checked.stdout
    bare.run("mv /srv/moved /srv/libcard.so && hostundo check && hostundo reset --yes")
    assert_same(before, observe(bare))


def test_nvidia_spec_follows_the_driver_across_a_reboot(bare):
    engine, wanted = Direct(bare), "cdi: {nvidia: true}"
    assert set(engine.blockers(wanted)) == {"toolkit-missing", "driver-missing"}

    bare.run(nvidia.DRIVER + nvidia.TOOLKIT + f"rm {nvidia.LIBRARY}.550")
    assert "nvidia-ctk" in engine.apply(wanted, "rolled-back")["error"]["message"]
    bare.run(f"test ! -e /run/cdi && touch {nvidia.LIBRARY}.550")

    bare.write("/run/cdi/nvidia.yaml", "# the admin's own\n", 0o600)
    engine.apply(wanted)
    bare.run("hostundo rollback --yes")
    assert bare.read("/run/cdi/nvidia.yaml") == "# the admin's own\n"
    engine.apply(wanted)

    bare.run(f"mv {nvidia.LIBRARY}.550 {nvidia.LIBRARY}.560")
    checked = bare.run("hostundo check", check=False)
    assert checked.returncode == 2 and f"{nvidia.LIBRARY}.550" in checked.stdout
    engine.apply(wanted)
    bare.run(f"grep -q so.560 /run/cdi/nvidia.yaml && mv {nvidia.LIBRARY}.560 {nvidia.LIBRARY}.570")

    bare.reboot()
    bare.run("grep -q so.570 /run/cdi/nvidia.yaml && hostundo check && hostundo reset --yes")
    bare.run("test ! -e /run/cdi && test ! -e /var/lib/hostundo-rescued")


def test_podman_gives_a_container_our_device(node_vm):
    engine = Direct(node_vm)
    node_vm.run("mkdir -p /srv/root && cp /bin/busybox /srv/root && echo library > /srv/libcard.so")
    engine.apply(CARD)
    try:
        inside = "echo $CARD; /busybox stat -c %t:%T /dev/card0; /busybox cat /libcard.so"
        printed = node_vm.run(
            "podman --root /srv/store --runroot /srv/run run --rm --network none "
            f"--device example.com/card=card0 --rootfs /srv/root /busybox sh -c '{inside}'",
            timeout=600,
        )
        assert printed.stdout.split() == ["ready", "1:5", "library"]
    finally:
        engine.ask("reset", None)
        node_vm.run("umount -q /srv/store/overlay || true; rm -rf /srv/{root,store,run,libcard.so}")
