from tests.support.contract import Case

CASES = [
    Case(
        "link",
        "bridge-with-a-tunnel",
        # Or their link-local addresses would still be settling while they are compared.
        setup="sysctl -w net.ipv6.conf.default.accept_dad=0",
        spec="""
            network:
              links:
                vx0: {kind: vxlan, id: 42, parent: eth0, remote: 198.18.9.9, master: br0}
                br0: {kind: bridge, mtu: 1400, addresses: [10.9.0.1/24]}
                mv0: {kind: macvlan, parent: eth0, up: false}
        """,
        holds="""
            ip -d link show vx0 | grep -q 'vxlan id 42 remote 198.18.9.9 dev eth0 .*dstport 4789'
            ip link show vx0 | grep -q 'master br0'
            ip link show br0 up | grep -q 'mtu 1400'
            ip -d link show mv0 | grep -q 'macvlan mode bridge'
            up=$(ip link show mv0 up); [ -z "$up" ]
        """,
        drift="ip link del br0",
    ),
    Case(
        "address",
        "on-the-hosts-link",
        spec="network: {links: {eth0: {addresses: [10.9.0.1/24, 10.9.0.2/24, 'FD00:0::1/64']}}}",
        holds="ip -br address show eth0 | grep '10.9.0.1/24' | grep 10.9.0.2/24 | grep fd00::1/64",
        drift="ip address del fd00::1/64 dev eth0",
    ),
    Case(
        "route",
        "replaced-and-new",
        setup="""
            ip route add 10.1.0.0/16 via 198.18.0.1 proto dhcp mtu 1300 advmss 1200
            ip route add 10.2.0.0/16 nexthop via 198.18.0.1 weight 3 nexthop via 198.18.0.9
            ip route add fd01::/64 nexthop via fe80::1 dev eth0 nexthop via fe80::2 dev eth0
        """,
        spec="""
            network:
              routes:
                - {to: 10.1.0.0/16, via: 198.18.0.7}
                - {to: 10.2.0.0/16, type: blackhole}
                - {to: default, via: 10.3.0.1, table: 51820, mtu: 1280}
                - {to: 10.3.0.0/24, dev: eth0}
                - {to: "fd01::/64", via: "fe80::3", dev: eth0}
                - {to: "fd02::/64", type: unreachable, table: 7}
        """,
        holds="""
            [ "$(ip route show 10.1.0.0/16 | xargs)" = \
                "10.1.0.0/16 via 198.18.0.7 dev eth0 proto static" ]
            ip route show 10.2.0.0/16 | grep -q blackhole
            ip route show table 51820 | grep -q 'default via 10.3.0.1 .*mtu 1280'
            [ "$(ip -6 route show fd01::/64 | grep -o 'fe80::.')" = fe80::3 ]
            ip -6 route show table 7 | grep -q 'unreachable fd02::/64'
        """,
        drift="ip route replace 10.1.0.0/16 via 198.18.0.8",
    ),
    Case(
        "rule",
        "beside-a-narrower-one",
        setup="ip rule add priority 100 from 10.0.0.0/8 iif eth0 dport 53 table 1000",
        spec="""
            network:
              rules:
                - {priority: 100, from: 10.0.0.0/8, table: 1000}
                - {priority: 101, family: ipv6, fwmark: 0x10, fwmask: 0xf0, action: prohibit}
                - {priority: 102, invert: true, fwmark: 7, table: main, suppress_prefixlength: 0}
        """,
        holds="""
            ip rule | grep -q '100:.from 10.0.0.0/8 lookup 1000'
            ip -6 rule | grep -q '101:.from all fwmark 0x10/0xf0 prohibit'
            ip rule | grep -q '102:.not from all fwmark 0x7 lookup main suppress_prefixlength 0'
        """,
        drift="ip -6 rule del priority 101",
    ),
]
