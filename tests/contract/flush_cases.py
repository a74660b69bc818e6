from tests.support.contract import Case

CASES = [
    Case(
        "flush",
        "lived-in",
        spec="firewall: {flush: true}",
        holds="""
            tables=$(nft list tables); [ -z "$tables" ]
            for tool in iptables ip6tables; do
                rules=$($tool-legacy-save); [[ $rules != *"-A "* ]]
            done
            systemctl is-enabled hostundo-boot
        """,
        # Rules that come after the flush are no drift: they are the node's.
        drift="systemctl disable hostundo-boot",
    ),
]
