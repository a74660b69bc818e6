# What unbounded-net adds to a node. Extend it beside kubernetes-node.
# Its WireGuard links and route tables are numbered from 51820 to 51899. wg-quick starts at table
# 51820 too, and a cleanup leaves the tables that it uses.
version: 1
node:
  state_paths: [/etc/wireguard/server.priv, /etc/wireguard/server.pub]
  makes:
    /etc/wireguard/server.priv: {credentials: [.]}
  links:
    - {name: "wg518[2-9][0-9]", kind: wireguard}
    - {name: cbr0, kind: bridge}
    - {name: geneve0, kind: geneve}
    - {name: ipip0, kind: ipip}
    - {name: unbounded0, kind: dummy}
    - {name: vxlan0, kind: vxlan}
  chain_prefixes: [UNBOUNDED-]
  route_tables: [51820-51899]
  sysctls: [net.netfilter.nf_conntrack_tcp_ignore_invalid_rst]
