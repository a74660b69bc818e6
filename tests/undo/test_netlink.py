"""What pyroute2 would lose, and so where raw netlink is used. The kernel and iproute2 judge."""

import shutil
from base64 import b64encode
from textwrap import dedent

import pyroute2
import pytest

from hostundo import undo
from tests.support import bpf

PRELUDE = """
import errno, subprocess, sys
sys.path.insert(0, "/opt/library")
import pyroute2
from hostundo.undo.kinds.network import addresses, links, routes, rules, traffic
from hostundo.undo.system import iproute, netlink

def sh(script):
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE).stdout

def error_of(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except OSError as error:
        return error
    raise AssertionError("it did not fail")

library = iproute.connect()
sh('''ip link set lo up; ip link add lan type veth peer name far
      ip link set lan up; ip link set far up
      ip address add 10.9.0.1/24 dev lan; ip address add fd09::1/64 dev lan nodad''')
"""


@pytest.fixture(scope="module")
def python(sandbox, tmp_path_factory):
    """Runs a program on a sandbox host, in a network namespace of its own."""
    folder = tmp_path_factory.mktemp("library")
    shutil.copytree(undo.__path__[0], folder / "hostundo/undo")
    shutil.copytree(pyroute2.__path__[0], folder / "pyroute2")
    with open(shutil.make_archive(str(folder), "gztar", folder), "rb") as file:
        archive = b64encode(file.read()).decode()
    host = sandbox.container()
    host.run("mkdir /opt/library && base64 -d | tar -xzC /opt/library", stdin=archive)
    yield lambda program: host.run(
        "unshare --net --mount python3 -", stdin=PRELUDE + dedent(program)
    )
    host.discard()


def test_pyroute2_takes_a_failed_dump_for_a_complete_one(python):
    python("""
        assert library.addr("dump", index=999, dump_filter=None) == ()
        request = bytes(4) + (999).to_bytes(4, sys.byteorder)
        assert error_of(netlink.dump, 22, request).errno == errno.ENODEV
    """)


def test_pyroute2_does_far_more_work_to_find_one_route(python):
    python("""
        import cProfile, pstats
        sh("seq -f 'route add blackhole 11.0.%g.0/24' 0 255 | ip -batch -")
        def calls(function):
            profile = cProfile.Profile()
            assert profile.runcall(function)
            return pstats.Stats(profile).total_calls
        name = routes.route_id("11.0.7.0/24", 254, 0)
        ours = calls(lambda: routes.read([name])[name])
        wanted = lambda route: route.get("dst") == "11.0.7.0"
        theirs = calls(lambda: library.route("dump", family=2, table=254, dump_filter=wanted))
        assert theirs > 10 * ours, (theirs, ours)
    """)


def test_pyroute2_drops_parts_of_a_route(python):
    python("""
        library.route("add", dst="10.1.0.0/16", gateway="10.9.0.2", proto=0,
                      metrics={"mtu": 1300, "fastopen_no_cookie": 1})
        shown = sh("ip route show 10.1.0.0/16")
        assert b"mtu 1300" in shown and b"fastopen" not in shown and b"proto static" in shown
        sh("ip nexthop add id 5 via 10.9.0.2 dev lan; ip route add 10.2.0.0/16 nhid 5")
        (route,) = library.route("dump", family=2, dst="10.2.0.0")
        assert "UNKNOWN" in [slot.name for slot in route["attrs"]]
    """)


def test_every_sort_of_route_is_put_back_exactly(python):
    python("""
        before = sh('''
            ip nexthop add id 5 via 10.9.0.2 dev lan
            ip -batch - <<END
        route add default via 10.9.0.2 table 1000 metric 7
        route add 10.1.0.0/16 via 10.9.0.2 src 10.9.0.1 mtu 1300 proto 77
        route append 10.1.0.0/16 via 10.9.0.3
        route add 10.2.0.0/16 tos 0x10 dev lan table 252
        route add 10.3.0.0/16 via 10.77.0.1 dev lan onlink
        route add 10.4.0.0/16 nhid 5
        route add 10.5.0.0/16 via 10.9.0.2 fastopen_no_cookie 1 advmss 1200
        route add 10.6.0.0/16 nexthop via 10.9.0.2 weight 2 nexthop via 10.9.0.3
        route add 10.7.0.0/16 via inet6 fd09::2 dev lan
        route add 10.8.0.0/16 dev lan proto 0
        route add local 10.10.0.0/16 dev lo table 9
        route add throw 10.11.0.0/16
        route add ::/0 via fd09::2 table 1000
        route add fd01::/64 from fd02::/64 via fd09::2 mtu 1300
        route add fd03::/64 via fd09::2 pref high
        route add fd04::/64 nexthop via fd09::2 nexthop via fd09::3
        route add unreachable fd05::/64
        END
            ip route show table all | grep -v 'proto kernel' ''')
        found = {**routes.listing("ipv4"), **routes.listing("ipv6")}
        paths = [(n, path) for n in found for path in found[n] if path["protocol"] != "kernel"]
        for name, path in paths:
            routes.change("del", name, path)
        assert sh("ip route show table all | sed '/proto kernel/d'") == b""
        for name, path in paths:
            routes.change("append", name, path)
        after = sh("ip route show table all | grep -v 'proto kernel'")
        assert sorted(after.splitlines()) == sorted(before.splitlines()), (before, after)
    """)


def test_pyroute2_cannot_copy_a_rule_or_name_a_new_selector(python):
    python("""
        sh("ip rule add priority 100 table 7 protocol 104")
        rule = {"priority": 100, "table": 7, "protocol": 104}
        assert error_of(iproute.call, "rule", "add", **rule).errno == errno.EEXIST
        rules.add("ipv4 priority 100 table 7", 104)
        assert sh("ip rule").count(b"100:") == 2
        # FRA_DSCP, of Linux 6.12, as the kernel lists it.
        listed = pyroute2.netlink.rtnl.fibmsg.fibmsg(
            netlink.message(32, 0, bytes([2, *bytes(11)]) + netlink.attribute(25, b"\\n"))
        )
        listed.decode()
        assert [slot.name for slot in listed["attrs"]] == ["UNKNOWN"]
    """)


def test_pyroute2_cannot_set_the_longest_alias(python):
    python("""
        alias = "x" * 255
        error_of(iproute.call, "link", "set", ifname="lan", ifalias=alias)
        for text in (alias, "caf\\udce9", "12", ""):
            links.update("lan", "alias", text)
            assert links.read("lan")["alias"] == text
    """)


def test_pyroute2_cannot_name_the_chain_of_a_filter(python):
    python("""
        sh("tc qdisc add dev lan clsact; tc filter add dev lan ingress chain 3 prio 9 bpf "
           "bytecode '1,6 0 0 0'")
        (index, (found,)), = traffic.filters().items()
        error_of(iproute.call, "tc", "del-filter", index=index, parent=0xFFFFFFF2, handle=1,
                 info=9 << 16, chain=3)
        traffic.delete_filter(found)
        assert sh("tc filter show dev lan ingress") == b""
        traffic.delete_qdisc(index)
        assert b"clsact" not in sh("tc qdisc")
    """)


def test_links_and_addresses_are_stored_as_logs_hold_them_and_put_back_exactly(python):
    python("""
        sh('''ip link add name x type vxlan id 5 dev lan remote 10.9.0.2 dstport 4789 nolearning
              ip link add six type vxlan id 6 local fd09::1 dstport 4790
              ip link add name m link lan type macvlan mode source
              ip link add "$(printf 'caf\\\\351')" type bridge
              ip address add 10.1.0.1/24 broadcast + label lan:x metric 5 noprefixroute dev lan
              ip address add 10.2.0.1 peer 10.2.0.2/32 scope link dev lan
              ip address add fd01::1 peer fd01::2/128 nodad dev lan''')
        assert links.read("m")["settings"] == {"mode": "16"}
        assert repr(links.read("x")["settings"]) == repr(
            {"id": 5, "remote": "10.9.0.2", "learning": False, "external": False, "port": 4789}
        )
        assert links.every()["x"] == {"kind": "vxlan", "parent": "lan", "master": None}
        shown = "ip -oneline address show dev lan scope global; ip -4 -oneline address show dev lan"
        before, found = sorted(sh(shown).splitlines()), addresses.every("lan")
        for name in ("lan 10.1.0.1/24", "lan 10.2.0.1/32", "lan fd01::1/128"):
            addresses.change("del", name, found[name])
            assert name not in addresses.every()
            addresses.change("add", name, found[name])
        assert sorted(sh(shown).splitlines()) == before
        for name in ("x", "six", "m", "caf\\udce9", "lan"):
            state = links.read(name)
            links.delete(name)
            links.create(name, state)
            assert links.read(name) == {**state, "up": False}
    """)


def test_a_refusal_is_in_the_kernels_words_by_either_way(python):
    python("""
        path = {"type": "unicast", "protocol": "static", "scope": "global", "via": "10.77.0.1"}
        for extra in ({}, {"metrics": {"attribute-8": "b0040000"}}):
            name = routes.route_id("10.1.0.0/16", 254, 0)
            error = error_of(routes.change, "append", name, {**path, **extra})
            assert error.strerror == "the kernel refused: Nexthop has invalid gateway", error
    """)


def test_a_batch_with_more_errors_than_the_socket_holds_reports_the_first(python):
    python("""
        from hostundo.undo.kinds.firewall.netlink import CHAIN, Netfilter
        batch = [(CHAIN, 2, {1: b"absent\\0", 3: b"chain\\0"})] * 20_000
        assert error_of(Netfilter().commit, batch, None).errno == errno.ENOENT
    """)


def test_an_xdp_program_is_detached_in_its_own_mode(python):
    python(f"""
        sh("mount -t bpf bpf /mnt")
        sh({bpf.pinned("xdp", "/mnt/early")!r})
        sh("ip link set lan xdpgeneric pinned /mnt/early; ip link set far xdpdrv pinned /mnt/early")
        attached = sorted(traffic.xdp_programs())
        assert [mode for _, mode, _ in attached] == ["native", "generic"]
        for index, mode, _ in attached:
            traffic.detach_xdp(index, mode)
        assert b"xdp" not in sh("ip link")
    """)
