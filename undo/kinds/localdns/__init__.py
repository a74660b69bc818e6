"""The part of the node's DNS cache that runs on the host."""
