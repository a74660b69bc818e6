"""Reads, saves and writes the tables of nftables and of both iptables back ends."""
