"""Parts of specs that several tests share."""

# What a node takes from a lived-in host: Docker, and the firewall.
TAKE_OVER = """\
edits:
  /etc/docker/daemon.json: {json: {iptables: false}}
units:
  docker.socket: {masked: true}
  docker.service: {masked: true}
firewall: {flush: true}
"""
