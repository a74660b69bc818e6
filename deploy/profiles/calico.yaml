# What Calico adds to a node. Extend it beside kubernetes-node.
# Routes from its BIRD look like those of any other BIRD. On a host that runs none of its own,
# add `route_protocols: [12]`.
version: 1
node:
  state_paths:
    - /etc/cni/net.d
    - /opt/cni/bin/calico
    - /opt/cni/bin/calico-ipam
    - /var/lib/calico
    - /var/log/calico
    - /usr/libexec/kubernetes
  makes:
    /etc/cni/net.d:
      credentials: [calico-kubeconfig, calico-tls]
      state: [10-calico.conflist, 10-canal.conflist]
    /usr/libexec/kubernetes:
      state: [kubelet-plugins/volume/exec/nodeagent~uds]
    /var/lib/calico:
      state: [bpf_ct_map_size, mtu, nodename]
    /var/log/calico:
      state: [cni/cni*.log*, flowlogs]
  volatile_paths: [/run/calico, /run/nodeagent]
  links:
    - {name: "cali*", kind: veth}
    - {name: "bpf*.cali", kind: veth}
    - {name: vxlan.calico, kind: vxlan}
    - {name: vxlan-v6.calico, kind: vxlan}
    - {name: wireguard.cali, kind: wireguard}
    - {name: wg-v6.cali, kind: wireguard}
  chain_prefixes: [cali-]
  comment_prefixes: ["cali:"]
  nftables: [ip calico, ip6 calico]
  ipsets: ["cali40*", "cali60*"]
  route_protocols: [80]
  bpf_pins:
    - /sys/fs/bpf/calico
    - /sys/fs/bpf/tc/globals/cali_*
    - /sys/fs/bpf/tc/globals/calico_*
    - /sys/fs/bpf/tc/globals/xdp_cali_*
  bpf_programs: ["cali_*", "calico_*"]
