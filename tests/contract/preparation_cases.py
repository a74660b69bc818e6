from tests.support import repository
from tests.support.contract import Case

CASES = [
    Case(
        "module",
        "with-dependencies",
        fixture="vm",
        spec="modules: [br-netfilter, unix]",
        holds="""
            grep -q '^br_netfilter ' /proc/modules
            grep -qx br_netfilter /etc/modules-load.d/*.conf
        """,
        drift="rmmod br_netfilter",
    ),
    Case(
        "package",
        "from-a-folder",
        fixture="bare",
        setup=repository.LISTED,
        spec="packages: [extra, strace]",
        holds="dpkg-query --show --showformat '${Status}' extra | grep -q 'ok installed'",
        drift="dpkg --purge extra",
        ignore=r"/var/lib/(dpkg|apt)/|^packages: \+ extra ",
    ),
    Case(
        "swap",
        "fstab-in-a-container",
        spec="swap: false",
        holds="grep -q /swapfile /etc/fstab; ! findmnt --fstab --types swap",
        drift="sed -i 's/^#hostundo://' /etc/fstab",
    ),
    Case(
        "command",
        "in-order",
        fixture="bare",
        spec="""
            commands:
              folder: {check: test -d /opt/a, do: mkdir /opt/a, undo: rmdir /opt/a}
              file: {check: test -e /opt/a/b, do: touch /opt/a/b, undo: rm -f /opt/a/b}
        """,
        holds="test -e /opt/a/b",
        drift="rm /opt/a/b",
    ),
]
