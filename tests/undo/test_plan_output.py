"""How one host's steps, drift and errors read."""

from hostundo.undo.cli.output.problems import problem_lines
from hostundo.undo.cli.output.report import report_lines


def step(kind, name, action="update", fields=(), **rest):
    usual = {"diff": [], "destructive": "", "undo": False, "for_boot": False}
    named = {"kind": kind, "id": name, "title": name}
    return {**named, "action": action, "fields": fields, **usual, **rest}


def shown(*steps, action="apply", outcome="planned", **rest):
    report = {"action": action, "outcome": outcome, "steps": steps, "blockers": [], **rest}
    return [text for _, text in report_lines(report)]


def test_only_the_link_of_a_unit_to_nothing_is_a_mask():
    folder, to_nothing = "/etc/systemd/system", [["link", None, "/dev/null"]]
    assert shown(
        step("path", f"{folder}/a.socket", "create", to_nothing),
        step("path", f"{folder}/b.service", "delete", [["link", "/dev/null", None]]),
        step("path", f"{folder}/c.service", "create", [["link", None, "/opt/c"]]),
        step("path", f"{folder}/d.service.d/e.conf", "create", to_nothing),
    )[:4] == [
        "  + mask a.socket",
        "  - mask b.service",
        f"  + path {folder}/c.service  link: /opt/c",
        f"  + path {folder}/d.service.d/e.conf  link: /dev/null",
    ]


def test_a_file_of_the_hosts_is_never_listed_as_our_own():
    own, theirs = (step(kind, f"/etc/{kind}", for_boot=True) for kind in ("path", "edit"))
    assert shown(own, theirs)[:3] == [
        "  ~ edit /etc/edit",
        "  # hostundo's own files, for boot",
        "  ~ path /etc/path",
    ]


def test_interfaces_fold_only_where_they_are_put_back_alike():
    def back(interface, key, old, new):
        name = f"net.ipv4.conf.{interface}.{key}"
        return step("sysctl", name, fields=[["", old, new]], undo=True)

    assert shown(
        *(back(f"veth{number}", "forwarding", "1", "0") for number in range(40)),
        back("eth0", "forwarding", "0", "1"),
        *(back(interface, "rp_filter", "1", "0") for interface in ("default", "lo")),
    ) == [
        "  ~ sysctl net.ipv4.conf.{veth0 and 39 more}.forwarding: 1 -> 0",
        "  ~ sysctl net.ipv4.conf.eth0.forwarding: 0 -> 1",
        "  ~ sysctl net.ipv4.conf.{default,lo}.rp_filter: 1 -> 0",
        "",
        "Plan: 0 to create, 43 to update, 0 to delete.",
    ]


def test_drift_says_which_side_is_the_host_and_counts_a_resource_once():
    drift = {"action": "check", "outcome": "different"}
    blocker = {"kind": "sysctl", "id": "a.b", "message": "it is read-only"}
    changed = step("sysctl", "a.b", fields=[["", "0", "1"]])
    lines = shown(changed, **drift, blockers=[blocker], unfinished=False)
    assert "as it is now -> as it was applied" in lines[0]
    assert lines[-1].startswith("Drift in 1 resource.")

    [only] = shown(**drift, unfinished=True)
    assert only.startswith("A run has not finished.")


def test_an_error_in_a_spec_stays_on_one_line():
    told = f"node.yaml:3: {'a long reason ' * 10}ends"
    problem = {"code": "bad-input", "message": f"2 problems\n{told}\n{told}"}
    assert [text for _, text in problem_lines("bad", "Error", problem)][1:] == [told, told]
