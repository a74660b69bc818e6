"""The three levels and reset, on a stand-in node."""

import re

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.node import LAYERS, POD, SPEC, START, hostundo, leftovers, succeeds

PREPARED = """
files:
  /etc/cni/net.d/05-ours.conflist: {content: "ours"}
"""


def test_each_level_goes_as_deep_as_it_says_and_reset_leaves_nothing(host):
    host.run("systemd-run --quiet --unit=bystander sleep 1002")
    original = observe(host, paths=["/srv"])
    Direct(host).apply(SPEC + PREPARED)
    host.run(START + "echo node > /etc/cni/net.d/10-node.conflist")

    live = observe(host, paths=["/srv"])
    plan = host.run("hostundo cleanup wipe --dry-run").stdout
    for phrase in ("stops 2 processes", "unmounts 2 mounts", "5 paths, 6 bytes", "rescues", "cni0"):
        assert phrase in plan
    assert "which stay: /srv/data" in " ".join(plan.split())
    assert_same(live, observe(host, paths=["/srv"]))

    hostundo(host, "cleanup stop --yes")
    assert not succeeds(host, "pgrep -f '^sleep (1001|infinity)'")
    assert host.run("pgrep -cf '^[a-z/]*sleep 1002'").stdout == "1\n"
    host.run(f"systemctl is-active bystander && mountpoint {POD}/memory")

    hostundo(host, "cleanup unmount --yes")
    assert not succeeds(host, "grep -E 'kubelet|containerd|netns' /proc/mounts")
    assert not succeeds(host, "ip link show vetha || ls /run/containerd")
    host.run(f"ip link show cni0 && ls {POD} {LAYERS}/1/file")

    for _ in range(2):
        hostundo(host, "cleanup wipe --yes")
        assert not succeeds(host, "ip link show cni0 || ls /var/lib/kubelet")
        assert "KUBE" not in host.run("iptables-nft-save; ip6tables-legacy-save").stdout
        assert host.run("ls /etc/cni/net.d").stdout == "05-ours.conflist\n"
    host.run("hostundo check && systemctl is-enabled kubelet")
    host.run("cd /var/lib; rm hostundo-rescued/*/etc/cni/net.d/10-node.* && rm -r hostundo-rescued")

    host.run(START)
    report = hostundo(host, "reset --yes --strict")
    assert report["differences"] == []
    assert_same(original, observe(host, paths=["/srv"]))


def test_a_stop_spares_itself_and_others_containers_and_kills_pods_after_their_grace(host):
    Direct(host).apply(SPEC)
    host.write("/srv/polite", "trap 'sleep 1; touch /srv/flushed; exit' TERM; sleep 999 & wait")
    host.write("/srv/deaf", "trap '' TERM; while :; do sleep 999; done")
    host.run("""
        mkdir -p /sys/fs/cgroup/kubepods/pod1
        (echo $BASHPID > /sys/fs/cgroup/kubepods/pod1/cgroup.procs; sh /srv/deaf) &> /dev/null &
        for pod in polite deaf; do
            systemd-run --quiet --slice=kubepods-$pod.slice --unit=$pod sh /srv/$pod
        done
        until [ "$(pgrep -cf '^sleep 999')" = 3 ]; do sleep 0.05; done
    """)
    in_pod = "systemd-run --quiet --wait --pipe --slice=kubepods.slice hostundo cleanup stop --yes"
    assert "itself is running in it" in host.run(in_pod, check=False).stdout
    task = "/run/containerd/io.containerd.runtime.v2.task/default/database"
    host.run(f"mkdir -p {task}; echo 1 > {task}/init.pid")
    (blocker,) = hostundo(host, "cleanup stop --yes", status=1)["blockers"]
    assert "in namespace default" in blocker["message"]
    host.run(f"systemctl is-active polite && rm -r {task}")

    hostundo(host, "cleanup stop --yes")
    host.run("test -e /srv/flushed && test ! -e /sys/fs/cgroup/kubepods")
    assert not succeeds(host, "pgrep -f '^sleep 999'")
    assert host.run("systemctl list-units --no-legend 'kubepods*' deaf.service").stdout == ""


def test_a_busy_volume_stops_the_reset_and_a_retry_completes(host):
    host.run("systemctl start containerd")
    original = observe(host, paths=["/srv"])
    Direct(host).apply(SPEC + "files: {/etc/prepared: {content: x}}")
    host.run(START)
    host.run(f"systemd-run --quiet --unit=backup --working-directory={POD}/bound/deep sleep 999")
    pid = host.run("systemctl show -P MainPID backup").stdout.strip()

    left = leftovers(hostundo(host, "reset --yes", status=3))
    assert left.keys() == {f"mount {POD}/bound", "node cleanup"}
    assert f"pid {pid} (sleep, state S)" in left[f"mount {POD}/bound"]
    host.run(f"ls {POD}/bound/deep/file {LAYERS}/1/file && kill -0 {pid}")
    assert not succeeds(host, "test -e /etc/prepared || systemctl is-active containerd")

    host.run("systemctl stop backup")
    hostundo(host, "reset --yes")
    assert_same(original, observe(host, paths=["/srv"]))


def test_a_plan_stays_good_while_pods_write_and_the_pyinfra_deploy_wipes(host, sandbox, tmp_path):
    engine = Direct(host)
    engine.apply(SPEC)
    host.run(START)

    def approve_while_pods_write(**request):
        plan = engine.call({**request, "dry": True})
        host.run(f"mkdir -p {POD}/new; mount -t tmpfs tmpfs {POD}/new; ip netns add cni-new")
        assert engine.call({**request, "approved": plan["fingerprints"]})["outcome"] == "done"

    approve_while_pods_write(action="cleanup", level="stop")
    deploy = ["pyinfra", host.name, "hostundo.deploy.cleanup", "level=wipe", "-y"]
    done = sandbox.run(deploy, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert not succeeds(host, "ls /var/lib/kubelet")
    assert hostundo(host, "cleanup wipe --dry-run")["steps"] == []
    approve_while_pods_write(action="reset")


def test_a_reset_by_name_takes_only_what_no_other_name_claims(host):
    engine = Direct(host)
    engine.apply("name: a\nnode: {state_paths: [/var/lib/a, /var/lib/both]}")
    engine.apply("name: b\nnode: {state_paths: [/var/lib/a/b, /var/lib/both]}")
    host.run("mkdir -p /var/lib/{a/b,both}; touch /var/lib/{a,a/b,both}/file")
    hostundo(host, "reset --name a --yes")
    found = host.run("find /var/lib/{a,both} -type f").stdout
    assert found == "/var/lib/a/b/file\n/var/lib/both/file\n"
    hostundo(host, "reset --yes --strict")


def test_dropping_a_claim_deletes_nothing(host):
    engine = Direct(host)
    engine.apply(SPEC + PREPARED)
    host.run(START)
    live = observe(host)
    engine.apply("name: node" + PREPARED)
    engine.ask("cleanup", "unchanged", level="wipe")
    assert_same(live, observe(host), ignore="hostundo")

    hostundo(host, "rollback --yes")
    hostundo(host, "cleanup wipe --yes")
    assert not succeeds(host, "ls /var/lib/kubelet")


def test_claims_hold_across_a_reboot_and_as_they_grow(host):
    original = observe(host)
    engine = Direct(host)
    engine.apply(SPEC + "\n")
    host.run(START + "mkdir -p /var/lib/extra; echo early > /var/lib/extra/early")
    grown = "{state_paths: [/var/lib/extra, /etc/cni], links: [{name: 'cni*', kind: bridge}]}"
    replaced = f"files: {{{LAYERS}/1/file: {{content: ours}}}}"
    engine.apply(SPEC.replace("{grace: 3}", grown) + replaced)
    host.run("echo late > /var/lib/extra/late")
    host.reboot()
    host.run(START.replace("echo layer", "true echo layer #"))

    hostundo(host, "reset --yes")
    assert host.run("ls /var/lib/extra").stdout == "early\n"
    assert_same(original, observe(host), across_boots=True, ignore="/var/lib/extra")


def test_a_reset_killed_at_any_level_is_finished_by_the_next(host):
    original = observe(host, paths=["/srv"])
    Direct(host).apply(SPEC + PREPARED)
    host.run(START)
    for call in (
        "-e inject=kill",
        "-e inject=clone,fork",  # as it starts to unmount
        "-e inject=unlinkat:when=3",
        f"-P {LAYERS} -e inject=unlinkat",
        "-P /proc/sys/net/ipv4/conf/eth0/rp_filter -e inject=write",
        "-P /var/lib/hostundo/log.jsonl -e inject=unlink,unlinkat",
    ):
        names = re.search(r"inject=([\w,]+)", call)[1]
        trace = f"strace -o /dev/null -e trace={names} {call}:signal=KILL"
        assert host.run(f"{trace} hostundo reset --yes", check=False).returncode == -9, call
    hostundo(host, "reset --yes")
    assert_same(original, observe(host, paths=["/srv"]))
