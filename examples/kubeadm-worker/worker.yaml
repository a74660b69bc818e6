# A host that has containerd, kubelet and kubeadm installed, made ready for `kubeadm join`.
name: worker
extends: [kubernetes-node]  # add your network's claim: calico, cilium or flannel

files:
  # kubeadm gives the kubelet the systemd cgroup driver, and containerd must use the same.
  /etc/containerd/config.toml:
    content: |
      version = 2
      [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options.SystemdCgroup = true

commands:
  # That configuration looks for CNI plugins in /opt/cni/bin. Debian's package has them elsewhere.
  debian-cni-plugins:
    check: test -e /opt/cni/bin/loopback || test ! -e /usr/lib/cni/loopback
    do: |
      mkdir -p /opt/cni/bin
      for plugin in /usr/lib/cni/*; do
        test -e "/opt/cni/bin/${plugin##*/}" || ln -s "$plugin" /opt/cni/bin
      done
    undo: |
      test -d /opt/cni/bin || exit 0
      find /opt/cni/bin -lname '/usr/lib/cni/*' -delete
      rmdir --ignore-fail-on-non-empty /opt/cni/bin /opt/cni

units:
  containerd.service: {enabled: true, running: true, restart_on: [/etc/containerd/config.toml]}
  kubelet.service: {enabled: true}  # kubeadm starts it
