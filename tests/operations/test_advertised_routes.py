from hostundo.deploy.testing.direct import Direct

# A router on a private cable inside the host. It advertises itself once, for 30 minutes.
ROUTER = """
ip netns add router
ip link add uplink type veth peer name downlink netns router
sysctl net.ipv6.conf.uplink.accept_ra=1 net.ipv6.conf.uplink.accept_dad=0
ip link set uplink up
ip -n router link set downlink up
ip -n router address add fe80::1/64 dev downlink nodad
for try in $(seq 100); do
    ip netns exec router python3 -c '
import socket, struct
sender = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
advertisement = struct.pack("!BBHBBHII", 134, 0, 0, 64, 0, 1800, 0, 0)
sender.sendto(advertisement, ("ff02::1", 0, 0, socket.if_nametoindex("downlink")))' || true
    if ip -6 route show default | grep -q 'proto ra'; then exit; fi
    sleep 0.1
done
exit 1
"""
FORWARD = "net.ipv6.conf.all.forwarding: 1"


def test_an_advertised_default_route_survives_or_apply_refuses(bare):
    bare.run(ROUTER)
    engine = Direct(bare)
    assert "accept_ra: 2" in engine.blockers(f"sysctl: {{{FORWARD}}}")["drops-route"]["fix"]
    replacing = "network: {routes: [{to: '::/0', type: blackhole}]}"
    assert "irreversible" in engine.blockers(replacing)

    engine.apply(f"sysctl: {{{FORWARD}, net.ipv6.conf.uplink.accept_ra: 2}}")
    bare.run("ip -6 route show default | grep 'proto ra'")
    bare.run("hostundo reset --yes && ip -6 route show default | grep 'proto ra'")
