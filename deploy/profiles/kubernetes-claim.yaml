# What a kubelet, containerd, kube-proxy and the reference CNI plugins make by themselves.
# etcd's data is never claimed. Nor is /opt/cni/bin, which people fill by hand, nor veth*,
# which Docker and Podman use too: a pod's veth goes with its network namespace.
version: 1
node:
  units: [kubelet.service, containerd.service]
  slices: [kubepods.slice, /kubepods]
  state_paths:
    - /etc/cni/net.d
    - /etc/kubernetes
    - /opt/containerd
    - /usr/libexec/kubernetes
    - /var/lib/cni
    - /var/lib/containerd
    - /var/lib/kubelet
    - /var/log/containers
    - /var/log/pods
  # A wipe deletes these, and rescues all else. An empty folder is never worth a rescue.
  makes:
    /etc/cni/net.d:  # each network plugin's profile adds its configuration
      credentials: [calico-kubeconfig, calico-tls]
    /etc/kubernetes:  # but not tmp/, where kubeadm keeps its backups
      credentials:
        - admin.conf
        - bootstrap-kubelet.conf
        - controller-manager.conf
        - kubelet.conf
        - scheduler.conf
        - super-admin.conf
        - pki/apiserver.key
        - pki/apiserver-etcd-client.key
        - pki/apiserver-kubelet-client.key
        - pki/ca.key
        - pki/etcd/ca.key
        - pki/etcd/healthcheck-client.key
        - pki/etcd/peer.key
        - pki/etcd/server.key
        - pki/front-proxy-ca.key
        - pki/front-proxy-client.key
        - pki/sa.key
      state:
        - manifests/etcd.yaml
        - manifests/kube-apiserver.yaml
        - manifests/kube-controller-manager.yaml
        - manifests/kube-scheduler.yaml
        - pki/apiserver.crt
        - pki/apiserver-etcd-client.crt
        - pki/apiserver-kubelet-client.crt
        - pki/ca.crt
        - pki/etcd/ca.crt
        - pki/etcd/healthcheck-client.crt
        - pki/etcd/peer.crt
        - pki/etcd/server.crt
        - pki/front-proxy-ca.crt
        - pki/front-proxy-client.crt
        - pki/sa.pub
    /opt/containerd: {}  # containerd makes only the folders, and people fill them
    /usr/libexec/kubernetes: {}  # likewise the kubelet
    /var/lib/containerd:
      databases: [io.containerd.metadata.v1.bolt/meta.db]  # it has each pod's environment
      state:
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
  volatile_paths: [/run/cni, /run/containerd]
  netns: ["cni-*"]
  links:
    - {name: cni0, kind: bridge}
    - {name: kube-ipvs0, kind: dummy}
  chain_prefixes: [KUBE-, CNI-]
  nftables: [ip kube-proxy, ip6 kube-proxy]
  ipsets: ["KUBE-*"]
