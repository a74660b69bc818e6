"""Linux itself: disks, trees, programs, mounts, systemd and netlink."""
