"""The job that faults are thrown at: one of each thing that a lived-in container can change."""

from functools import cached_property

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import differences, observe
from hostundo.facts.transport.payload import Payload
from tests.support.faults import Traced

# Files with other references: hard links, a bind mount, and the source of one.
SHARED_SETUP = """
    mkdir -p /etc/refs; cd /etc/refs; touch point view
    for name in shrunk grown edited gone mounted source; do seq 2000 > $name; done
    for name in shrunk grown edited gone; do ln $name $name.too; done
    echo '{"k": "a long value"}' > mounted; mount --bind mounted point; mount --bind source view
"""
SHARED_FILES = f"""
      /etc/refs/shrunk: {{content: "ours\\n", mode: 600}}
      /etc/refs/grown: {{content: {"ours" * 3000}}}
      /etc/refs/gone: {{absent: true}}
      /etc/refs/source: {{content: "ours\\n"}}"""
SHARED_EDITS = """
      /etc/refs/edited: {lines: [ours]}
      /etc/refs/point: {json: {k: 1}}"""
SHARED_HOLDS = """
    cd /etc/refs; [ "$(cat shrunk.too view mounted | xargs)" = "ours ours {k: 1}" ]
    [ "$(cat grown.too)" = "$(yes ours | head -3000 | tr -d '\\n')" ]; [ ! -e gone ]
    (seq 2000; echo ours) | cmp - edited.too; seq 2000 | cmp - gone.too
    [ "$(stat -c %a shrunk.too)" = 600 ]
"""
# Those have a sweep of their own, so this job has only one file that is written in place.
SETUP = """
    mkdir -p /etc/old/tree; echo theirs > /etc/old/tree/leaf; echo theirs > /etc/old/file
    chown guest /etc/old/file; setfattr -n user.note -v kept /etc/old/file
    echo theirs > /etc/old/linked; ln /etc/old/linked /etc/old/linked.too
"""
SPEC = """
    name: node
    sysctl: {net.ipv4.ip_forward: 1}
    files:
      /etc/old/linked: {content: "ours\\n"}
      /etc/node.d/new: {content: "ours\\n", mode: 600}
      /etc/old/file: {content: "ours\\n"}
      /etc/old/tree: {absent: true}
    edits:
      /etc/docker/daemon.json: {json: {iptables: false}}
      /etc/fstab: {lines: ["# ours"]}
    apt: {no_unattended_upgrade: [systemd]}
    units:
      containerd.service: {masked: true}
      docker.service: {restart_on: [/etc/docker/daemon.json]}
      ours.service:
        content: "[Service]\\nExecStart=/bin/sleep infinity\\n[Install]\\nWantedBy=basic.target\\n"
        enabled: true
        running: true
    firewall: {flush: true}
"""
HOLDS = """
    [ "$(cat /etc/old/linked.too)" = ours ]
    [ "$(sysctl -n net.ipv4.ip_forward)" = 1 ]; [ ! -e /etc/old/tree ]
    [ "$(cat /etc/node.d/new /etc/old/file | xargs)" = "ours ours" ]
    grep -q '"iptables":false' /run/docker/loaded.json; [ "$(grep -c ours /etc/fstab)" = 1 ]
    [ "$(systemctl show -P LoadState -P ActiveState containerd | xargs)" = "masked inactive" ]
    systemctl is-active ours; systemctl is-enabled ours
    tables=$(nft list tables); [ -z "$tables" ]
    rules=$(iptables-legacy-save); [[ $rules != *"-A "* ]]
    drafts=$(find /etc -name '.hostundo*'); [ -z "$drafts" ]
"""
# By whichever way is there: a kill may come before the host has the command, or after it has gone.
RESET = "if [ -e /usr/local/sbin/hostundo ]; then hostundo reset --yes; fi"


class Trial:
    """An action to cut short again and again. Any but an apply gets a fresh apply to undo."""

    def __init__(self, host, action, setup=SETUP, spec=SPEC):
        host.run(setup)
        self.host = host
        self.applying = self.victim = Traced(host, *Direct(host).request_for(spec))
        if action != "apply":
            self.victim = Traced(host, {"action": action}, Payload())
        self.original = observe(host)

    @cached_property
    def resetting(self):
        return Traced(self.host, {"action": "reset"}, Payload())

    def calls(self, names):
        self._prepare()
        calls = self.victim.calls(names)
        self.host.run(RESET)
        return calls

    def inject(self, call, fault):
        self._prepare()
        return self.victim.inject(call, fault)

    def _prepare(self):
        if self.victim is not self.applying:
            assert self.applying.run()["outcome"] == "done"


def assert_back(host, original, context, paths=(), **options):
    __tracebackhide__ = True
    found = differences(original, observe(host, paths=paths), **options)
    assert not found, "\n".join([f"after {context}:", *found[:40]])
