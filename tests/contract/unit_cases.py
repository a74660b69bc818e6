from tests.support.contract import Case

CASES = [
    Case(
        "unit",
        "mask",
        setup="""
            printf '[Service]\\nExecStart=/bin/sleep inf\\n' > /etc/systemd/system/local.service
            systemctl start local.service
        """,
        spec="""
            units:
              docker.socket: {masked: true}
              local.service: {masked: true}
              never-installed.service: {masked: true}
              containerd.service: {enabled: false, running: false}
        """,
        holds="""
            for unit in docker.socket local.service never-installed.service; do
                [ "$(systemctl show -P LoadState $unit)" = masked ]
            done
            [ "$(systemctl is-active docker.socket docker local containerd | sort -u)" = inactive ]
            [ "$(systemctl is-enabled containerd)" = disabled ]
        """,
        drift="systemctl enable --now containerd",
    ),
    Case(
        "unit",
        "new",
        spec="""
            units:
              ours.service:
                content: |
                  [Service]
                  ExecStart=/bin/sleep infinity
                  [Install]
                  WantedBy=graphical.target
                  Alias=other.service
                enabled: true
                running: true
                before_node: true
        """,
        holds="""
            systemctl is-active ours; systemctl is-active other; systemctl is-enabled ours
            systemctl show -P Before ours | grep -q kubelet.service
        """,
        drift="systemctl disable --now ours",
    ),
]
