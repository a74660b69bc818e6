"""A pod with a Secret and a local volume, behind a NodePort, for a worker of the real cluster."""

VOLUME = "/srv/volume"
CLUSTER_IP, NODE_PORT = "10.96.0.80", 30080

MANIFEST = """
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {password: %(secret)s}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: site}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: local
  local: {path: %(volume)s}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%(node)s]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: site}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: local
  volumeName: site
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  containers:
    - name: web
      image: %(image)s
      imagePullPolicy: Never
      command:
        - sh
        - -c
        - |
          set -e
          [ "$PASSWORD" = "`cat /secret/password`" ]
          echo "$PASSWORD"
          echo "$PASSWORD" > /in-the-layer
          echo "$PASSWORD" > /scratch/in-an-empty-dir
          echo %(page)s > /site/%(page)s
          trap exit TERM
          httpd -f -p 80 -h /site &
          wait
      env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: web, key: password}}}]
      volumeMounts:
        - {name: site, mountPath: /site}
        - {name: secret, mountPath: /secret}
        - {name: scratch, mountPath: /scratch}
  volumes:
    - {name: site, persistentVolumeClaim: {claimName: site}}
    - {name: secret, secret: {secretName: web}}
    - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  clusterIP: %(cluster_ip)s
  selector: {app: web}
  ports: [{port: 80, nodePort: %(node_port)s}]
"""


def deploy(cluster, host, secret, page):
    """Start the pod, which writes `page` to the volume, and return when both addresses serve it."""
    values = {"secret": secret, "page": page, "node": host.name, "image": cluster.image}
    values |= {"volume": VOLUME, "cluster_ip": CLUSTER_IP, "node_port": NODE_PORT}
    cluster.kubectl("apply", "--filename=-", stdin=MANIFEST % values)
    cluster.wait_for("pod/web")
    script = f"""
        for address in {CLUSTER_IP} {host.address}:{NODE_PORT}; do
            until [ "$(curl --silent --max-time 3 http://$address/{page})" = {page} ]; do
                [ $SECONDS -lt 300 ] || {{ tail -n 40 /var/log/containers/kube-proxy*; exit 1; }}
                sleep 1
            done
        done
    """
    host.run(script, timeout=400)


def remove(cluster):
    """Delete it from the cluster, once the cluster has forgotten the worker."""
    objects = ("secret/web", "service/web", "persistentvolumeclaim/site", "persistentvolume/site")
    cluster.kubectl("delete", "--ignore-not-found", *objects)
