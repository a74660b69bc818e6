"""A wipe deletes what the node's programs make, rescues the rest, and stops for what is in use."""

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support.node import LAYERS, POD, SPEC, START, hostundo, succeeds

RESCUED = "/var/lib/hostundo-rescued"
KEY = "-----BEGIN EC PRIVATE KEY----- the-nodes-key"
JOINED = f"""
mkdir -p /etc/kubernetes/pki /var/lib/kubelet/pki
echo 'client-key-data: the-nodes-key' > /etc/kubernetes/kubelet.conf
echo '{KEY}' > /var/lib/kubelet/pki/kubelet-client-2027-01-04.pem
"""
CONTROL_PLANE = """
mkdir -p /etc/kubernetes/{pki,tmp/kubeadm-backup-etcd-1}; cd /etc/kubernetes
echo 'the CA PRIVATE KEY' > pki/ca.key; cp pki/ca.key ca.key.backup
head -c 3M /dev/urandom > tmp/kubeadm-backup-etcd-1/db; cp tmp/*/db /srv/db
"""


def plan_text(host, words="reset"):
    return " ".join(host.run(f"hostundo {words} --dry-run").stdout.split())


def files_with(host, text):
    search = f"grep -rlaF --devices=skip '{text}' /etc /var /run /srv /opt /root /home"
    return host.run(search, check=False).stdout.split()


def blocked(host, words="reset --yes"):
    """The blockers' messages, once it is shown that nothing was changed."""
    before = observe(host, paths=["/srv"])
    report = hostundo(host, words, status=1)
    assert report["outcome"] == "blocked"
    assert_same(before, observe(host, paths=["/srv"]))
    return " ".join(f"{blocker['code']}: {blocker['message']}" for blocker in report["blockers"])


def as_0_1_0(request):
    """It logged claims with no lists."""
    changes = [
        (kind, name, {field: value for field, value in wanted.items() if "makes" not in field})
        for kind, name, wanted in request["changes"]
    ]
    return {**request, "changes": changes}


@pytest.mark.parametrize("logged", [dict, as_0_1_0])
def test_data_behind_a_claimed_link_is_named_and_rescued(host, logged):
    host.run("mkdir /data; ln -s /data /var/lib/containerd")
    engine = Direct(host)
    request, payload = engine.request_for(SPEC)
    applied = engine.call(logged(request), payload)
    assert ["leads to", None, "/data"] in [f for step in applied["steps"] for f in step["fields"]]
    host.run(START + JOINED + "mkdir /data/backups; echo rows > /data/backups/db.sql")

    plan = plan_text(host)
    assert "leads to: /data" in plan
    assert "rescues /data/backups (2 paths, 5 bytes)" in plan
    report = hostundo(host, "reset --yes --strict")
    (moved,) = report["rescued"]
    assert (moved["id"], host.read(moved["place"] + "/db.sql")) == ("/data/backups", "rows\n")
    assert host.run("ls -A /data").stdout == ""
    assert (report["credentials"], files_with(host, "the-nodes-key")) == ([], [])


def test_a_rescue_from_another_disk_is_whole_and_what_will_not_fit_stays(host):
    host.run("""
        mkdir /var/lib/containerd /var/lib/hostundo-rescued
        mount -t tmpfs -o size=64M disk /var/lib/containerd
        mount -t tmpfs -o size=4M small /var/lib/hostundo-rescued
    """)
    Direct(host).apply(SPEC)
    host.run(f"""{START}
        cd /var/lib/containerd; mkdir big small; head -c 8M /dev/zero > big/image
        echo notes > small/{"n" * 200}; setfattr -n trusted.mark -v 1 small/n*
        chown nobody small/n*; ln -s /srv/data small/link
    """)
    assert "leaves /var/lib/containerd/big" in plan_text(host)
    report = hostundo(host, "reset --yes")
    assert "big stays, since there is no room" in str(report["notes"])
    assert host.run("cd /var/lib/containerd; find -type f").stdout == "./big/image\n"
    kept = f"cd {RESCUED}/*/var/lib/containerd/small; stat -c %U n*; readlink link"
    assert host.run(f"{kept}; getfattr --only-values -n trusted.mark n*").stdout == (
        "nobody\n/srv/data\n1"
    )


def test_a_path_with_no_list_is_all_the_nodes_and_a_list_of_ones_own_holds(host):
    Direct(host).apply("""
        extends: [kubernetes-claim]
        node:
          state_paths: [/etc/csi, /etc/cni, /var/lib/kubelet/csi, /var/lib/agent]
          makes:
            /var/lib/agent: {state: ["cache/*.idx"], credentials: [id]}
    """)
    host.run("""
        mkdir -p /etc/csi /etc/cni/net.d /var/lib/kubelet/csi /var/lib/agent/cache
        touch /etc/{csi,cni,cni/net.d}/file /var/lib/kubelet/csi/file
        touch /var/lib/agent/{id,cache/{a.idx,a.idx.old}}
    """)
    rescued = {moved["id"] for moved in hostundo(host, "reset --yes --strict")["rescued"]}
    assert rescued == {"/etc/cni/net.d/file", "/var/lib/agent/cache/a.idx.old"}


def test_no_rescue_names_what_it_loses_and_keeps_nothing(host):
    host.run("mkdir -p /etc/cni/net.d; echo first > /etc/cni/net.d/87.conf")
    original = observe(host)
    Direct(host).apply(SPEC + "files: {/etc/prepared: {content: ours}}")
    host.run(f"""{START}
        echo rows > /var/lib/kubelet/db.sql; echo more >> /etc/cni/net.d/87.conf
        echo theirs > /etc/prepared
    """)
    plan = plan_text(host, "reset --no-rescue")
    assert "deletes unsaved /var/lib/kubelet/db.sql" in plan
    assert "deletes unsaved the changes to /etc/cni/net.d/87.conf" in plan
    assert "someone else's version is lost" in plan
    report = hostundo(host, "reset --yes --no-rescue")
    lost = {gone["id"] for gone in report["deleted"] if gone.get("foreign")}
    assert lost == {"/var/lib/kubelet/db.sql", "/etc/cni/net.d/87.conf", "/etc/prepared"}
    assert_same(original, observe(host))


def test_what_others_use_blocks_the_wipe_and_names_them(host):
    Direct(host).apply(SPEC + "files: {/etc/prepared: {content: ours}}")
    host.run(f"""{START}
        mkdir -p /var/lib/kubelet/pg /srv/pg; echo rows > /var/lib/kubelet/pg/base
        mount --bind /var/lib/kubelet/pg /srv/pg
        systemd-run --quiet --unit=pg -p Type=exec -p StandardInput=file:/srv/pg/base sleep 901
    """)
    pid = host.run("systemctl show -P MainPID pg").stdout.strip()
    said = blocked(host)
    assert f"in-use: /var/lib/kubelet/pg is mounted on /srv/pg, and used by pid {pid}" in said
    assert "/srv/pg" in blocked(host, "cleanup wipe --yes --no-rescue")

    host.run(f"""
        systemctl stop pg; umount /srv/pg
        run() {{ systemd-run --quiet -p Type=exec --unit="$@"; }}
        run reader -p StandardInput=file:{LAYERS}/1/file sleep 902
        run private -p BindPaths=/var/lib/kubelet/pg:/mnt sleep 903
    """)
    said = blocked(host)
    assert f"{LAYERS}/1/file is held open by pid" in said and "of reader.service" in said
    assert "/var/lib/kubelet/pg is mounted on /mnt, and used by pid" in said

    # Neither a sandboxed service nor the caller's own shell is a user.
    host.run("systemctl stop reader private")
    host.run("systemd-run --quiet -p Type=exec -p ProtectSystem=strict sleep 904")
    host.run(f"cd {POD} && hostundo reset --yes")
    assert host.run(f"cat {RESCUED}/*/var/lib/kubelet/pg/base").stdout == "rows\n"


def test_a_use_that_begins_while_the_node_stops_is_seen_too(host):
    opener = f"systemd-run --quiet -p Type=exec -p StandardInput=file:{LAYERS}/1/file sleep 905"
    host.write("/srv/open", f"#!/bin/sh\n{opener}\n", 0o755)
    Direct(host).apply(SPEC + "hooks: [{on: node.stop.after, run: /srv/open}]")
    host.run(START)
    assert "is held open by" in str(hostundo(host, "cleanup wipe --yes", status=3)["leftovers"])
    assert host.read(f"{LAYERS}/1/file") == "layer\n"


def test_a_control_plane_blocks_and_its_backups_are_rescued(host):
    Direct(host).apply(SPEC)
    host.run(START + CONTROL_PLANE)
    assert "control-plane: this is a control plane" in blocked(host)
    assert "/etc/kubernetes/pki/ca.key" in blocked(host, "cleanup wipe --yes")
    hostundo(host, "cleanup stop --yes")

    assert "rescues /etc/kubernetes/tmp (3 paths, 3 MiB)" in plan_text(
        host, "reset --control-plane"
    )
    report = hostundo(host, "reset --yes --control-plane")
    host.run(f"cmp /srv/db {RESCUED}/*/etc/kubernetes/tmp/kubeadm-backup-etcd-1/db")
    (backup,) = files_with(host, "the CA PRIVATE KEY")
    assert backup.endswith("/ca.key.backup")
    assert [left["id"] for left in report["credentials"]] == [backup]


def test_etcd_blocks_under_a_claim_of_ones_own_too(host):
    Direct(host).apply("node: {state_paths: [/var/lib/etcd]}")
    host.run("mkdir -p /var/lib/etcd/member/wal; touch /var/lib/etcd/member/wal/0.wal")
    assert "/var/lib/etcd/member/wal" in blocked(host)
    hostundo(host, "reset --yes --strict --control-plane")
    assert not succeeds(host, "ls /var/lib/etcd")


def test_credentials_are_overwritten_and_never_rescued_even_over_an_earlier_file(host):
    database = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db"
    host.write(database, "empty")
    original = observe(host)
    spec = SPEC + "files: {/etc/kubernetes/bootstrap-kubelet.conf: {content: first}}"
    Direct(host).apply(spec)
    renew = "echo 'token: the-nodes-key' > /etc/kubernetes/bootstrap-kubelet.conf"
    host.run(START + JOINED + renew)
    Direct(host).apply(spec)
    host.run(f"""
        {renew}; echo PASSWORD=the-nodes-key >> {database}
        cp /etc/kubernetes/kubelet.conf /etc/kubernetes/kubelet.conf.bak
        trace='strace -f -y -o /tmp/calls -e trace=write,fsync,unlinkat'
        $trace hostundo reset --yes > /tmp/report
    """)
    assert "no credential of the node remains" in host.read("/tmp/report").lower()
    assert files_with(host, "the-nodes-key") == []
    assert_same(original, observe(host))
    for name in ("kubelet.conf", "kubelet-client-2027-01-04.pem", "meta.db"):
        calls = host.run(f"grep -E '{name}[>\"]' /tmp/calls").stdout.splitlines()
        assert [call.split()[1].partition("(")[0] for call in calls[:3]] == [
            *("write", "fsync", "unlinkat")
        ]
        assert r'"\0\0\0' in calls[0]


def test_a_reset_says_where_a_credential_remains(host):
    host.write("/etc/kubernetes/admin.conf", "from before")
    Direct(host).apply(SPEC)
    host.run(f"""{START}{JOINED}
        ln /var/lib/kubelet/pki/*.pem /srv/linked.pem
        mkdir /root/.kube; cp /etc/kubernetes/kubelet.conf /root/.kube/config
        tar -cf /var/lib/kubelet/pki.tar /var/lib/kubelet/pki; gzip -k /var/lib/kubelet/pki.tar
        cp -a /etc/kubernetes /etc/kubernetes.bak
    """)
    report = hostundo(host, "reset --yes")
    assert {left["id"] for left in report["credentials"]} == {
        "/etc/kubernetes/admin.conf",
        "/root/.kube/config",
        "/var/lib/kubelet/pki/kubelet-client-2027-01-04.pem",
        "/etc/kubernetes.bak/kubelet.conf",
        *(archive["place"] for archive in report["rescued"]),
    }
    assert host.read("/srv/linked.pem") == KEY + "\n"


FAILING_JOIN = f"""
commands:
  join:
    check: test -e /etc/kubernetes/kubelet.conf
    do: |
      {JOINED.replace(chr(10), "; ").strip("; ")}; systemctl start kubelet
    undo: "true"
  label: {{check: "false", do: "false", undo: "true"}}
"""


def test_a_claim_that_is_rolled_back_cleans_up_after_itself(host):
    host.run("systemctl start containerd")
    original = observe(host)
    report = Direct(host).apply(SPEC + FAILING_JOIN, "rolled-back")
    assert {gone["id"] for gone in report["deleted"]} == {"/etc/kubernetes", "/var/lib/kubelet"}
    assert_same(original, observe(host))

    Direct(host).apply(SPEC)
    host.run(START + JOINED)
    assert "deletes unsaved what the node made" in plan_text(host, "rollback")
    assert hostundo(host, "rollback --yes")["credentials"] == []
    assert_same(original, observe(host))


def test_a_rollback_that_cannot_clean_up_keeps_the_claim(host):
    spec = SPEC + FAILING_JOIN.replace("systemctl start", "echo key > /etc/kubernetes/pki/ca.key #")
    original = observe(host)
    report = Direct(host).apply(spec, "failed")
    assert "control plane" in str(report["leftovers"])
    hostundo(host, "reset --yes --control-plane")
    assert_same(original, observe(host))


def test_a_rollback_leaves_a_node_that_ran_before_the_claim(host):
    host.run(START)
    pids = host.run("pgrep -x sleep").stdout
    Direct(host).apply(SPEC + FAILING_JOIN, "rolled-back")
    assert host.run("pgrep -x sleep").stdout == pids


def test_a_rollback_with_nothing_to_clean_stops_nothing(lived_in):
    original = observe(lived_in)
    pid = lived_in.run("systemctl show -P MainPID containerd").stdout
    masked = "units: {docker.socket: {masked: true}, docker.service: {masked: true}}\n"
    failing = 'commands: {label: {check: "false", do: "false", undo: "true"}}'
    Direct(lived_in).apply(SPEC + masked + failing, "rolled-back")
    assert lived_in.run("systemctl show -P MainPID containerd").stdout == pid
    assert_same(original, observe(lived_in))


FAILS = 'commands: {mess: {check: "false", do: "%s; false", undo: "true"}}'


def test_a_rollback_restores_saved_files_and_spares_what_was_not_saved(host):
    host.run(f"""
        mkdir -p {LAYERS} /var/lib/kubelet /etc/cni/net.d; truncate -s 1G {LAYERS}/old
        echo first | tee /etc/cni/net.d/87.conf /var/lib/kubelet/config.yaml
    """)
    original, spec = observe(host), SPEC.replace("grace: 3", "existing: wipe")
    for mess in ("true", "rm /etc/cni/net.d/87.conf", "echo new > /var/lib/kubelet/config.yaml"):
        Direct(host).apply(spec + FAILS % mess, "rolled-back")
        assert_same(original, observe(host))


def test_rolling_back_a_claim_that_grew_takes_nothing_from_running_pods(host):
    engine = Direct(host)
    engine.apply(SPEC)
    host.run(START)
    engine.apply(SPEC.replace("claim]", "claim, calico]"))
    host.run("ip link add cali123 type veth && mkdir /var/lib/calico && touch /var/lib/calico/mtu")
    hostundo(host, "rollback --yes")
    host.run("ip link show cali123 && ls /var/lib/calico/mtu")


def test_a_file_that_is_open_under_another_name_is_in_use(host):
    host.run("mkdir /data /var/lib/containerd && mount --bind /data /var/lib/containerd")
    Direct(host).apply(SPEC)
    host.run("""
        mkdir /data/pg; echo rows > /data/pg/base
        systemd-run --quiet -p Type=exec -p StandardInput=file:/data/pg/base sleep 906
    """)
    assert "/var/lib/containerd/pg/base is held open" in blocked(host)


def test_what_a_pod_mounts_under_run_and_takes_down_itself_blocks_nothing(host):
    Direct(host).apply(SPEC)
    host.run(f"""{START}
        mkdir -p /run/driver /run/containerd/io.containerd.runtime.v2.task/default
        mount --bind {LAYERS}/1 /run/driver
        systemd-run --quiet --slice=kubepods.slice sh -c \
            'trap "umount /run/driver; exit" TERM; touch /srv/up; sleep 907 & wait'
        until [ -e /srv/up ]; do sleep 0.05; done
    """)
    hostundo(host, "reset --yes")
    assert not succeeds(host, "ls /var/lib/containerd")


@pytest.mark.parametrize("way", ["ln -s", "mkdir /var/lib/kubelet; mount --bind"])
def test_credentials_that_a_wipe_could_not_reach_are_named_by_every_later_run(host, way):
    Direct(host).apply(SPEC)
    host.run(f"""
        mkdir /srv/moved /root/.kube; {way} /srv/moved /var/lib/kubelet; {JOINED}
        cp /etc/kubernetes/kubelet.conf /root/.kube/config
        mkdir -p /etc/rancher/node; echo password > /etc/rancher/node/password
    """)
    for words in ("cleanup wipe --yes", "reset --yes"):
        assert {left["id"] for left in hostundo(host, words)["credentials"]} == {
            "/etc/rancher/node/password",
            "/root/.kube/config",
            "/srv/moved/pki/kubelet-client-2027-01-04.pem",
        }


def test_a_store_that_is_not_wiped_is_said_to_hold_secrets(host):
    database = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db"
    Direct(host).apply(SPEC.replace("grace: 3", "without: [/var/lib/containerd]"))
    host.write(database, "pods")
    assert [left["id"] for left in hostundo(host, "reset --yes")["credentials"]] == [database]


def test_the_plan_names_every_loss_and_a_failed_apply_causes_none(host):
    host.run("mkdir /srv/app && cd /srv/app && echo old | tee db gone")
    spec = "node: {state_paths: [/srv/app]}\n"
    report = Direct(host).apply(
        spec + FAILS % "cd /srv/app; echo row | tee -a db new", "rolled-back"
    )
    assert [host.read(kept["place"]) for kept in report["rescued"]] == ["old\nrow\n", "row\n"]

    Direct(host).apply(SPEC.replace("grace: 3", "state_paths: [/srv/app]"))
    host.run("echo row >> /srv/app/db && rm /srv/app/gone && mkdir /var/lib/kubelet")
    host.run("touch /var/lib/kubelet/{dump{1..60},$'z\\nz'}")
    plan = plan_text(host, "reset --no-rescue")
    assert "deletes unsaved the changes to /srv/app/db" in plan
    assert "has gone since the claim: /srv/app/gone" in plan
    assert r"deletes unsaved /var/lib/kubelet/z\nz" in plan
    assert "/srv/app/db" in [gone["id"] for gone in hostundo(host, "reset --yes")["deleted"]]
