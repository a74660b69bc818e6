"""A host's firewall as the stock tools list it."""

import re

FLUSH = "firewall: {flush: true}\n"
_LIST = """
    set -o pipefail
    nft {nft} list ruleset
    for tool in ip{{,6}}tables-{{nft,legacy}} {{eb,arp}}tables-nft; do
        echo "=== $tool"; $tool-save {save} | sed '/^#/d'
    done
"""


def ruleset(host, *, counters=False) -> str:
    """With `counters`, those of rules too. Policies count the host's own chatter."""
    script = _LIST.format(nft="" if counters else "--stateless", save="-c" * counters)
    return re.sub(r"(?m) expires \w+| \[\d+:\d+\]$", "", host.run(script).stdout)


def tables(host) -> set[str]:
    """Those of nftables, and the legacy ones that hold a rule or drop."""
    found = set(re.findall(r"table (.*)", host.run("nft list tables").stdout))
    for family in ("ip", "ip6"):
        saved = host.run(f"{family}tables-legacy-save").stdout
        for name, text in re.findall(r"(?ms)^\*(\w+)$(.*?)^COMMIT", saved):
            if re.search(r"(?m)^-A|^:\S+ (DROP|-)", text):
                found.add(f"legacy {family} {name}")
    return found


def rules(host, tool: str, chain: str) -> list[str]:
    return host.run(f"{tool} -S {chain}").stdout.splitlines()
