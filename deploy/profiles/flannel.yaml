# What flannel adds to a node, with any of its back ends. Extend it beside kubernetes-node.
# The routes of host-gw carry no mark of flannel's, so a reset lists them and leaves them.
version: 1
node:
  state_paths: [/etc/cni/net.d/10-flannel.conflist, /opt/cni/bin/flannel]
  volatile_paths: [/run/flannel]  # with it goes the blackhole route to the subnet that it names
  links:
    - {name: cni0, kind: bridge}
    - {name: "flannel.*", kind: vxlan}
    - {name: "flannel-v6.*", kind: vxlan}
    - {name: flannel.ipip, kind: ipip}
    - {name: "flannel-wg*", kind: wireguard}
  chain_prefixes: [FLANNEL-]
  comment_prefixes: [flanneld]
  nftables: [ip flannel-ipv4, ip6 flannel-ipv6]
