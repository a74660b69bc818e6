"""The end of a report names what was deleted, rescued or left, however much that is."""

import pytest

from hostundo.undo.cli.output.folding import WHOLE, by_folder
from hostundo.undo.cli.output.hosts import host_lines
from hostundo.undo.cli.output.report import deploy_lines, report_lines

FOLDER = "/var/lib/hostundo-rescued/20270101T000000Z-abcdefgh"
STATE = ["/etc/cni/net.d", "/etc/kubernetes", "/var/lib/cni", "/var/lib/kubelet", "/var/log/pods"]
LOCKED_OUT = {"code": "locked-out", "message": "a fresh login failed", "fix": ""}
KEY = {"kind": "path", "id": "/var/lib/kubelet/pki/key.pem", "reason": "it is immutable"}


def step(kind, name, action="delete", **rest):
    usual = {"fields": [], "diff": [], "destructive": "", "undo": True, "for_boot": False}
    return {"kind": kind, "id": name, "title": name, "action": action, **usual, **rest}


def moved(path):
    return {"kind": "path", "id": path, "place": FOLDER + path, "moved": True}


def wiped(**rest):
    deleted = [{"kind": "path", "id": path, "what": "312 paths, 4.1 MiB"} for path in STATE]
    deleted += [{"kind": "link", "id": f"cali{number}", "what": ""} for number in range(110)]
    steps = [step("claim", f"path {path}", destructive="deletes unsaved 9 MiB") for path in STATE]
    steps += [step("sysctl", f"net.core.key{number}", "update") for number in range(20)]
    done = {"action": "reset", "outcome": "done", "differences": [], "credentials": []}
    return {**done, "steps": steps, "deleted": deleted, **rest}


def shown(report, **options):
    return [text for _, text in report_lines(report, **options)]


def prose(lines):
    return " ".join(" ".join(lines).split())


def test_a_wipe_with_thousands_of_rescues_fits_a_screen():
    rescued = [moved(f"/var/lib/containerd/backups/{number}.sql") for number in range(5000)]
    report = wiped(rescued=[*rescued, moved("/etc/kubernetes/notes.txt")])
    report["deleted"].append({"kind": "path", "id": "/data/db", "what": "2 GiB", "foreign": True})
    lines = shown(report)
    assert len(lines) <= 23 and max(map(len, lines)) <= 80
    text = prose(lines)
    assert all(path in text for path in STATE) and "110 links" in text
    assert f"Rescued to {FOLDER}," in text and "/etc/kubernetes/notes.txt" in text
    assert "/var/lib/containerd/backups (5,000 paths" in text
    assert "although the node did not make it: /data/db (2 GiB)" in text
    assert lines[-1] == "No credential of the node remains on the host."

    whole = prose(shown(report, screens=WHOLE))
    assert all(kept["place"] in whole for kept in rescued[::50]) and "cali109" in whole
    assert "folded" not in whole


def test_others_differences_give_way_to_a_wipes_losses():
    def new(kind, name, cause=None):
        found = {"kind": kind, "id": name, "before": None, "after": {}}
        return {**found, "cause": {"kind": cause, "names": ["x"]}} if cause else found

    kinds = ("package", "unit", "mount", "module", "link", "route", "rule", "ipset")
    found = [new(kind, f"name{number}") for kind in kinds for number in range(150)]
    tops = ("/etc", "/opt", "/run", "/usr/local", "/var/lib")
    found += [new("path", f"{top}/name{number}") for top in tops for number in range(150)]
    found += [new("path", "/etc/passwd", "user"), new("path", "/etc/group", "group")]
    lines = shown(wiped(differences=found, rescued=[moved("/etc/kubernetes/a")], packages=["jq"]))
    assert len(lines) <= 23
    assert all(told in prose(lines) for told in (*tops, "150 packages installed", "150 units"))


@pytest.mark.parametrize("lines_of", [report_lines, deploy_lines])
def test_a_credential_that_remains_is_the_last_word(lines_of):
    text = prose(text for _, text in lines_of(wiped(credentials=[KEY])))
    assert text.endswith(f"A credential of the node remains in {KEY['id']}: it is immutable")
    assert "No credential" not in text and "/var/log/pods" in text


def test_an_unfinished_wipe_does_not_vouch_for_the_host():
    unknown = {"kind": "node", "id": "cleanup", "reason": "the wipe did not finish"}
    last = shown(wiped(credentials=[unknown]))[-1]
    assert last == "A credential of the node may remain: the wipe did not finish"


def test_a_fleets_summary_names_each_hosts_losses():
    reports = {f"node{number}": wiped() for number in range(1, 41)}
    reports["node7"] = wiped(rescued=[moved("/var/lib/kubelet/mine")])
    reports["node9"] = wiped(outcome="leftovers", leftovers=[KEY], credentials=[KEY])
    lines = [text for _, text in host_lines(reports, named=True, plan_shown=False)]
    summary = lines[lines.index("Summary of 40 hosts:") :]
    assert len(summary) <= 24
    for told in (
        f"node9: Left: {KEY['id']}",
        "All 40: Deleted with the node: what it made under /etc/cni/net.d,",
        "node7: Rescued: path /var/lib/kubelet/mine",
        f"{FOLDER}/var/lib/kubelet/mine",
        "node[1-8], node[10-40]: No credential",
    ):
        assert told in prose(summary)
    assert prose(summary).endswith(f"remains in {KEY['id']}: it is immutable")


@pytest.mark.parametrize(
    ("action", "told", "ending"),
    [
        ("apply", {}, "Rolled back. The host is as it was before this apply."),
        ("apply", {"rescued": [moved("/etc/a")]}, "Rolled back, except"),
        ("apply", {"deleted": [{"kind": "path", "id": "/a", "what": ""}]}, "Rolled back, except"),
        ("apply", {"notes": [{"message": "it stays installed"}]}, "Rolled back, except"),
        ("record", {"run": 2, "name": "app"}, "Rolled back what was recorded."),
        ("reset", {}, "The reset was taken back"),
        ("cleanup", {}, "The cleanup was taken back"),
        ("rollback", {}, "The rollback was taken back"),
    ],
)
def test_only_a_clean_rollback_of_an_apply_says_that_the_host_is_as_it_was(action, told, ending):
    lines = shown({"action": action, "outcome": "rolled-back", "error": LOCKED_OUT, **told})
    assert lines[-1].startswith(ending)
    assert "Recorded" not in prose(lines)


def test_a_huge_plan_hides_nothing_destructive():
    steps = [step("path", f"/opt/app/d{n % 99}/f{n}", diff=["-a"] * 20) for n in range(20_000)]
    steps += [step("route", f"10.0.{number}.0/24") for number in range(200)]
    lost = [step("path", f"/opt/app/{n}", destructive=f"deletes unsaved #{n}.") for n in range(150)]
    about = [{"kind": "path", "id": found["id"], "fix": ""} for found in steps[:20_000]]
    warnings = [{**one, "code": "read-only", "message": f"{one['id']} is odd"} for one in about]
    warnings += [{**one, "code": "not-saved", "message": "it goes"} for one in about[:30]]
    plan = {"action": "reset", "outcome": "planned", "steps": steps + lost, "warnings": warnings}
    lines = shown(plan)
    assert len(lines) < 2 * 150 + 30 + 24
    assert all(found["destructive"] in prose(lines) for found in lost)
    assert prose(lines).count("it goes") == 30
    assert "Likewise 19,999 more: /opt/app" in prose(lines)
    assert lines[-1] == "Plan: 0 to create, 0 to update, 20,350 to delete; 150 destructive (!)."
    assert "deletes unsaved #149." in prose(text for _, text in deploy_lines(plan))


def test_folders_are_opened_while_there_is_room_and_lose_no_path():
    paths = ["/etc/a", "/etc/ab/c", *(f"/var/lib/x/{n}" for n in range(9)), "/opt/y", "/opt/y/z"]
    assert list(by_folder(paths, str, 1)) == ["/etc", "/opt/y", "/var/lib/x"]
    assert list(by_folder(paths, str, 5)) == ["/etc/a", "/etc/ab/c", "/opt/y", "/var/lib/x"]
    for most in range(1, 15):
        kept = [path for inside in by_folder(paths, str, most).values() for path in inside]
        assert sorted(kept) == sorted(paths)


def test_a_deleted_path_is_named_once_and_a_finished_reset_points_to_the_journal():
    deleted = [{"kind": "path", "id": "/srv/app", "what": f"{n} paths"} for n in (7, 2)]
    assert "made under /srv/app (7 paths + 2 paths)" in prose(shown(wiped(deleted=deleted)))
    text = prose(shown(wiped(run=3)))
    assert "journalctl -t hostundo" in text and "--verbose" not in text


def test_the_parts_of_a_file_are_one_drifted_resource():
    steps = [step("edit", f"/etc/j#json:/{key}", "update", title="/etc/j") for key in "ab"]
    found = {"action": "check", "outcome": "different", "blockers": [], "unfinished": False}
    assert shown({**found, "steps": steps})[-1].startswith("Drift in 1 resource.")
