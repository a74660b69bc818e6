# Runs on a container host, with ADDRESS and POD_NETWORK set, and starts a control plane there.
# A container cannot run pods, so kubeadm's static pods become systemd services.
set -uo pipefail
export HOME=/root
cat > /root/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $ADDRESS}
nodeRegistration: {criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version --output short)
networking: {podSubnet: $POD_NETWORK}
etcd: {external: {endpoints: ["http://127.0.0.1:2379"]}}
END

phase() { kubeadm init phase "$@" --config /root/kubeadm.yaml; }
start() { systemd-run --quiet --unit "$1" --property Restart=always --property RestartSec=2 "$@"; }
start_as_in_manifest() {
    mapfile -t flags < <(sed -n 's/^    - --/--/p' "/etc/kubernetes/manifests/$1.yaml")
    start "$1" "${flags[@]}" "${@:2}"
}

start etcd --data-dir /var/lib/etcd
for step in certs kubeconfig control-plane; do phase $step all; done
install -D --mode 0600 /etc/kubernetes/super-admin.conf /root/.kube/config

start_as_in_manifest kube-apiserver
until kubectl get --raw /readyz > /dev/null 2>&1; do
    if ((SECONDS > 300)); then
        journalctl --lines 30 --unit etcd --unit kube-apiserver
        exit 1
    fi
    sleep 0.5
done
# On a busy machine a lease is easily missed, and an emulated node is slow to report.
start_as_in_manifest kube-controller-manager --leader-elect=false --node-monitor-grace-period=180s
start_as_in_manifest kube-scheduler --leader-elect=false

phase upload-config all
phase bootstrap-token
phase addon kube-proxy
