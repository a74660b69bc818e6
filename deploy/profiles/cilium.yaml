# What Cilium adds to a node. Extend it beside kubernetes-node.
version: 1
node:
  state_paths:
    - /etc/cni/net.d
    - /etc/sysctl.d/99-zzz-override_cilium.conf
    - /opt/cni/bin/cilium-cni
  makes:
    /etc/cni/net.d:
      state:
        - 00-cilium-cni.conf
        - 05-cilium-cni.conf
        - 05-cilium.conf
        - 05-cilium.conflist
        - 10-cilium-cni.conf
  volatile_paths: [/run/cilium]
  links:
    - {name: cilium_host, kind: veth}
    - {name: cilium_net, kind: veth}
    - {name: cilium_vxlan, kind: vxlan}
    - {name: cilium_geneve, kind: geneve}
    - {name: cilium_ipip4, kind: ipip}
    - {name: cilium_ipip6, kind: ip6tnl}
    - {name: cilium_wg0, kind: wireguard}
    # An endpoint's link is lxc and twelve hex digits, which LXC's own links are not.
    - {name: "lxc[0-9a-f]???????????", kind: veth}
    - {name: "lxc[0-9a-f]???????????", kind: netkit}
    - {name: lxc_health, kind: veth}
  chain_prefixes: [CILIUM_, OLD_CILIUM_]
  ipsets: ["cilium_*"]
  # To and from the proxy. With IPsec add 200, and with VTEP 202, if the host has no use for them.
  route_tables: [2004-2005]
  bpf_pins: [/sys/fs/bpf/cilium, "/sys/fs/bpf/tc/globals/cilium_*"]
  # Older releases name a filter after its object file.
  bpf_programs:
    ["cil_*", "cilium*", "bpf_host*", "bpf_lxc*", "bpf_netdev*", "bpf_network*", "bpf_overlay*"]
  sysctls: [kernel.timer_migration, net.core.bpf_jit_enable, net.ipv4.fib_multipath_use_neigh]
