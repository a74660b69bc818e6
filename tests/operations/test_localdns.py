import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from hostundo.inventories.sandbox.conda import conda_program
from hostundo.operations.base.problems import validate
from hostundo.undo.kinds.localdns import resolver
from hostundo.undo.kinds.localdns.supervisor import suited
from tests.support import coredns

NODE, CLUSTER = "169.254.10.10", "169.254.10.11"
SPEC = "localdns:\n  cluster_dns: 10.96.0.10\n  link_kind: bridge\n"

# The node's upstream and the cluster's DNS, which give different answers to tell them apart.
UPSTREAMS = """
for last in 53 54; do
    echo ".:53 {
        bind 192.0.2.$last
        template IN A {
            answer \\"{{ .Name }} 60 IN A 198.51.100.$last\\"
        }
    }"
done > /srv/upstreams
cat > /etc/systemd/system/upstreams.service <<END
[Service]
ExecStartPre=/sbin/ip address replace 192.0.2.53/32 dev lo
ExecStartPre=/sbin/ip address replace 192.0.2.54/32 dev lo
ExecStart=/srv/coredns -conf /srv/upstreams
[Install]
WantedBy=multi-user.target
END
systemctl enable --now upstreams
"""
# The C library's resolver is the judge, with a resolver file that only it sees.
ASK = """
ask() { unshare --mount sh -c "mount --bind $1 /etc/resolv.conf; getent ahostsv4 $2" | sed 1q; }
echo nameserver 169.254.10.11 > /srv/pod.conf
ask /etc/localdns/resolv.conf a.example. | cut -d' ' -f1
ask /srv/pod.conf a.example. | cut -d' ' -f1
"""


def settings(**given):
    models, problems = validate({"localdns": {"cluster_dns": "10.96.0.10", **given}})
    return str(problems[0]) if problems else models["localdns"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"cluster_dns": "10.0.0.1 }\n.:54 {"}, "not an IPv4 address"),
        ({"upstreams": ["127.0.0.53"]}, "not an IPv4 address"),
        ({"upstreams": [NODE]}, "in a loop"),
        ({"cluster_listener": NODE}, "must all differ"),
        ({"metrics": "10.0.0.1:9253\n}"}, "not an IPv4 address and a port"),
        ({"link": "a b"}, "not a link name"),
        ({"coredns": {"path": "/bin/x\nUser=root"}}, "not an absolute path"),
        ({"coredns": {"path": "/bin/%h"}}, "not an absolute path"),
        ({"coredns": {"url": "https://example.invalid/c"}}, "needs sha256"),
        ({"corefile": "\n{{ .NodeIP }}"}, "line 2 of the Corefile template has {{ .NodeIP }}"),
        ({"corefile": "{{ range .NodeUpstreamIPs }}"}, "no {{ end }}"),
        ({"corefile": "{{ .NodeListenerIP"}, "with no }}"),
        ({"corefile": "{{/* nothing */}}\n"}, "empty"),
        ({"corefile": "#" * (256 * 1024 + 1)}, "over 256 KiB"),
    ],
)
def test_bad_settings_are_refused(given, said):
    assert said in settings(**given)


def test_a_template_has_the_documented_names():
    template = (
        "{{.NodeListenerIP}} {{ .ClusterListenerIP }} {{ .ClusterDNSServiceIP }}\n"
        "{{ .MetricsAddress }} {{ .NodeUpstreamIPsJoined }}\n"
        "{{- range .NodeUpstreamIPs }} tls://{{ . }}{{ end -}}  !"
    )
    assert settings(corefile=template).rendered(["9.9.9.9", "1.1.1.1"]) == (
        f"{NODE} {CLUSTER} 10.96.0.10\n{NODE}:9253 9.9.9.9 1.1.1.1 tls://9.9.9.9 tls://1.1.1.1!"
    )


def test_only_an_old_coredns_loses_the_newer_cache_settings():
    corefile = settings().rendered(["192.0.2.53"]).encode()
    assert corefile.count(b"serve_stale 3600s verify") == corefile.count(b"servfail 0") == 2
    assert suited(corefile, b"CoreDNS-1.12.3\nlinux/amd64") == corefile
    assert suited(corefile, b"CoreDNS-1.9.4\nlinux/amd64") == corefile
    old = suited(corefile, b"CoreDNS-1.8.4\nlinux/amd64")
    assert b"serve_stale 3600s\n" in old and b"servfail" not in old


def test_no_more_upstreams_are_found_than_coredns_takes():
    servers = [f"192.0.2.{last}" for last in range(1, 20)]
    assert resolver.upstreams(["::1", NODE, *servers], [NODE]) == servers[:15]


def test_every_obstacle_is_a_blocker_in_one_plan(bare):
    bare.run(f"""
        printf 'nameserver 127.0.0.1\\nnameserver {NODE}\\n' > /etc/resolv.conf
        ip link add localdns type veth peer name other
        systemd-run --unit squatter systemd-socket-activate --datagram -l 0.0.0.0:53 sleep inf
        until ss -Huln | grep -q :53; do sleep 0.1; done
    """)
    blockers = Direct(bare).blockers(SPEC)
    assert {"no-upstream", "coredns-missing", "port-taken"} < set(blockers)
    assert "link" in {found["kind"] for found in blockers.values()}
    bare.run("test ! -e /var/lib/hostundo")


def test_upstreams_behind_the_stub_then_reset_with_the_cache_dead(bare, tmp_path):
    engine = Direct(bare)
    real = ("192.0.2.200", "2001:db8::1", NODE, "192.0.2.3", "192.0.2.200")
    bare.write("/run/systemd/resolve/resolv.conf", "".join(f"nameserver {one}\n" for one in real))
    stub = "# generated\nnameserver 127.0.0.53\noptions edns0\nsearch corp.example lab\n"
    bare.write("/run/systemd/resolve/stub-resolv.conf", stub)
    bare.run("ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf")
    before, program = observe(bare), tmp_path / "coredns"
    spec = f"{SPEC}  coredns: {{source: {program}}}\n"

    program.write_text("#!/bin/sh\n[ $1 = -version ]\n")
    assert "localdns.service" in engine.apply(spec, "rolled-back")["error"]["message"]
    assert_same(before, observe(bare))

    program.write_text(coredns.PROGRAM)
    engine.apply(spec)
    assert "forward . 192.0.2.200 192.0.2.3 {" in bare.read("/etc/localdns/Corefile")
    assert bare.read("/etc/localdns/resolv.conf") == (
        f"nameserver {NODE}\noptions edns0\nsearch corp.example lab\n"
    )
    assert bare.read("/etc/resolv.conf") == stub
    assert bare.run("nft list table ip hostundo_localdns").stdout.count("notrack") == 8
    shown = bare.run("systemctl show localdns.slice -p MemoryMax,CPUQuotaPerSecUSec").stdout
    assert sorted(shown.split()) == ["CPUQuotaPerSecUSec=2s", f"MemoryMax={128 << 20}"]

    bare.run("cd /run/systemd/resolve; cp -p resolv.conf /srv; sed -i 1d resolv.conf")
    assert [b["code"] for b in engine.ask("check", "different")["blockers"]] == [
        "upstreams-changed"
    ]
    bare.run("cp -p /srv/resolv.conf /run/systemd/resolve; systemctl kill -s KILL localdns")
    bare.run("hostundo reset --yes")
    assert_same(before, observe(bare))


@pytest.mark.node
def test_real_coredns_answers_on_both_listeners_across_a_reboot(bare, cli):
    program = conda_program("coredns")
    bare.write("/srv/coredns", program.read_bytes(), 0o755)
    bare.run(f"echo nameserver 192.0.2.53 > /etc/resolv.conf\n{UPSTREAMS}")
    before = observe(bare)
    spec = SPEC.replace("10.96.0.10", "192.0.2.54") + f"  coredns: {{source: {program}}}\n"

    cli(bare, "apply", spec, "--yes")
    assert bare.run(ASK).stdout.split() == ["198.51.100.53", "198.51.100.54"]
    bare.reboot()
    assert bare.run(ASK).stdout.split() == ["198.51.100.53", "198.51.100.54"]
    bare.run("hostundo check && systemctl stop upstreams && hostundo reset --yes")
    bare.reboot()
    assert_same(before, observe(bare), across_boots=True)
