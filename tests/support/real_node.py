"""A real kubelet and containerd with static pods, for the node virtual machine."""

SPEC = """
name: node
extends: [kubernetes-node]
files:
  /etc/containerd/config.toml:
    content: |
      version = 2
      [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "localhost/busybox:1"
        cni.bin_dir = "/usr/lib/cni"
      [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options.SystemdCgroup = true
  /etc/kubelet.yaml:
    content: |
      apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
      address: 127.0.0.1
      authentication: {webhook: {enabled: false}}
      authorization: {mode: AlwaysAllow}
      cgroupDriver: systemd
      containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
      resolvConf: ""
      staticPodPath: /etc/kubernetes/manifests
units:
  kubelet.service:
    content: |
      [Service]
      ExecStart=/usr/bin/kubelet --config=/etc/kubelet.yaml
      Restart=always
      [Install]
      WantedBy=multi-user.target
"""

DATA = "/srv/data"

# The host's own data, and an image of busybox alone, which serves as the pods' sandbox too.
BEFORE = rf"""
mkdir -p {DATA}/site; echo precious > {DATA}/site/index.html
systemd-run --quiet --wait true  # systemd makes its folder for transient units on first use
rm -rf /var/tmp/image; mkdir -p /var/tmp/image/root/bin; cd /var/tmp/image
cp /bin/busybox root/bin; for name in sh sleep httpd; do ln -s busybox root/bin/$name; done
tar -C root -cf layer.tar bin
cat > config.json <<END
{{"architecture": "amd64", "os": "linux",
 "config": {{"Cmd": ["sh", "-c", "trap exit TERM; sleep 999999 & wait"], "Env": ["PATH=/bin"]}},
 "rootfs": {{"type": "layers", "diff_ids": ["sha256:$(sha256sum < layer.tar | cut -c -64)"]}}}}
END
echo '[{{"Config": "config.json", "RepoTags": ["localhost/busybox:1"], "Layers": ["layer.tar"]}}]' \
    > manifest.json
tar -cf ../busybox.tar manifest.json config.json layer.tar
"""

# The subPath makes the kubelet bind the host's folder under its own, on the same filesystem.
START = rf"""
mkdir -p /etc/kubernetes/manifests
cat > /etc/cni/net.d/10-pods.conflist <<'END'
{{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {{"type": "bridge", "bridge": "cni0", "isGateway": true, "ipMasq": true,
   "ipam": {{"type": "host-local", "subnet": "10.244.0.0/24",
            "routes": [{{"dst": "0.0.0.0/0"}}]}}}},
  {{"type": "portmap", "capabilities": {{"portMappings": true}}}}]}}
END
cat > /etc/kubernetes/manifests/web.yaml <<'END'
apiVersion: v1
kind: Pod
metadata: {{name: web}}
spec:
  containers:
    - name: web
      image: localhost/busybox:1
      imagePullPolicy: Never
      command: [sh, -c, "trap exit TERM; httpd -f -p 80 -h /site & wait"]
      ports: [{{containerPort: 80, hostPort: 8080}}]
      volumeMounts:
        - {{name: memory, mountPath: /memory}}
        - {{name: data, mountPath: /site, subPath: site}}
  volumes:
    - {{name: memory, emptyDir: {{medium: Memory}}}}
    - {{name: data, hostPath: {{path: {DATA}}}}}
END
cat > /etc/kubernetes/manifests/idle.yaml <<'END'
apiVersion: v1
kind: Pod
metadata: {{name: idle}}
spec:
  containers:
    - name: idle
      image: localhost/busybox:1
      imagePullPolicy: Never
      volumeMounts: [{{name: data, mountPath: /data}}]
  volumes: [{{name: data, hostPath: {{path: {DATA}}}}}]
END
systemctl enable --now --quiet containerd
ctr --namespace k8s.io images import /var/tmp/busybox.tar
systemctl enable --now --quiet kubelet
"""

SERVES = "curl --silent --max-time 5 http://127.0.0.1:8080/ | grep -qx precious"
KILL_CONTAINERD = """
pid=$(systemctl show -P MainPID containerd)
kill -STOP $pid; systemctl stop --no-block containerd
kill -KILL $pid || true  # systemd wakes it, so it may have ended
while systemctl is-active --quiet containerd; do sleep 0.2; done
"""
_READY = f"""
until [ "$(grep -c '/rootfs overlay' /proc/mounts)" = 4 ] && {SERVES}; do
    [ $SECONDS -lt 800 ] || {{ journalctl -n 40 -u kubelet -u containerd; exit 1; }}
    sleep 2
done
"""


def start(host):
    """Start the node, and return when its hostPort answers."""
    host.run(START + _READY, timeout=900)
