# What a k3s server or agent makes as it runs, with its own containerd and flannel.
# The datastore (server/), local volumes (storage/), /etc/rancher and the program are not claimed.
# Nor is the whole of agent/, where people put air-gap images, static pods and containerd templates.
version: 1
extends: [flannel]
node:
  units: [k3s.service, k3s-agent.service]
  slices: [kubepods.slice, /kubepods]
  state_paths:
    - /var/lib/cni
    - /var/lib/kubelet
    - /var/lib/rancher/k3s/agent/client-ca.crt
    - /var/lib/rancher/k3s/agent/client-k3s-controller.crt
    - /var/lib/rancher/k3s/agent/client-k3s-controller.key
    - /var/lib/rancher/k3s/agent/client-kube-proxy.crt
    - /var/lib/rancher/k3s/agent/client-kube-proxy.key
    - /var/lib/rancher/k3s/agent/client-kubelet.crt
    - /var/lib/rancher/k3s/agent/client-kubelet.key
    - /var/lib/rancher/k3s/agent/containerd
    - /var/lib/rancher/k3s/agent/cri-dockerd
    - /var/lib/rancher/k3s/agent/etc/cni
    - /var/lib/rancher/k3s/agent/etc/containerd/config.toml
    - /var/lib/rancher/k3s/agent/etc/flannel
    - /var/lib/rancher/k3s/agent/etc/k3s-agent-load-balancer.json
    - /var/lib/rancher/k3s/agent/etc/k3s-api-server-agent-load-balancer.json
    - /var/lib/rancher/k3s/agent/k3scontroller.kubeconfig
    - /var/lib/rancher/k3s/agent/kubelet.kubeconfig
    - /var/lib/rancher/k3s/agent/kubeproxy.kubeconfig
    - /var/lib/rancher/k3s/agent/server-ca.crt
    - /var/lib/rancher/k3s/agent/serving-kubelet.crt
    - /var/lib/rancher/k3s/agent/serving-kubelet.key
    - /var/lib/rancher/k3s/data
    - /var/log/containers
    - /var/log/pods
  makes:
    /var/lib/cni:
      state: [cache, flannel, networks, results]
    /var/lib/kubelet:
      credentials: [pki/kubelet*]
      state:
        - ".[0-9]*"  # a checkpoint as it is being written
        - actuated_pods_state
        - allocated_pods_state
        - checkpoints
        - config.yaml
        - cpu_manager_state
        - device-plugins
        - dra_manager_state
        - graceful_node_shutdown_state
        - image_manager
        - instance-config.yaml
        - kubeadm-flags.env
        - memory_manager_state
        - plugin-containers
        - plugins
        - plugins_registry
        - pod-resources
        - pod_status_manager_state
        - pods
    /var/log/containers:
      state: ["*_*_*-*.log"]
    /var/log/pods:
      state: ["*_*_*/*/[0-9]*.log*"]
    /var/lib/rancher/k3s/agent/client-k3s-controller.key: {credentials: [.]}
    /var/lib/rancher/k3s/agent/client-kube-proxy.key: {credentials: [.]}
    /var/lib/rancher/k3s/agent/client-kubelet.key: {credentials: [.]}
    /var/lib/rancher/k3s/agent/serving-kubelet.key: {credentials: [.]}
    /var/lib/rancher/k3s/agent/containerd:
      databases: [io.containerd.metadata.v1.bolt/meta.db]  # it has each pod's environment
      state:
        - containerd*.log*
        - io.containerd.content.v1.content
        - io.containerd.grpc.v1.cri
        - io.containerd.grpc.v1.introspection
        - io.containerd.mount-manager.v1.bolt
        - io.containerd.runtime.v1.linux
        - io.containerd.runtime.v2.task
        - io.containerd.sandbox.controller.v1.podsandbox
        - io.containerd.sandbox.controller.v1.shim
        - io.containerd.snapshotter.v1.aufs
        - io.containerd.snapshotter.v1.blockfile
        - io.containerd.snapshotter.v1.btrfs
        - io.containerd.snapshotter.v1.devmapper
        - io.containerd.snapshotter.v1.erofs
        - io.containerd.snapshotter.v1.fuse-overlayfs
        - io.containerd.snapshotter.v1.native
        - io.containerd.snapshotter.v1.overlayfs
        - io.containerd.snapshotter.v1.stargz
        - io.containerd.snapshotter.v1.zfs
        - tmpmounts
    /var/lib/rancher/k3s/agent/etc/cni: {state: [net.d/10-flannel.conflist]}
    /var/lib/rancher/k3s/agent/etc/flannel: {state: [net-conf.json]}
  volatile_paths: [/run/k3s]
  netns: ["cni-*"]
  links: [{name: kube-ipvs0, kind: dummy}]
  chain_prefixes: [KUBE-, CNI-]
  comment_prefixes: [KUBE-ROUTER, kube-router]  # its network policies
  nftables: [ip kube-proxy, ip6 kube-proxy]
  ipsets: ["KUBE-*", "inet6:KUBE-*"]
