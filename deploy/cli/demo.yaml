name: node
sysctl:
  net.ipv4.ip_forward: 1
files:
  /etc/node.d/role.conf: {content: "role=worker\n"}
edits:
  /etc/docker/daemon.json: {json: {iptables: false}}
units:
  docker.socket: {masked: true}
  docker.service: {masked: true}
firewall:
  flush: true
