# Like most real agents, both tolerate everything, so only our scheduling gate can order them.
apiVersion: v1
kind: Namespace
metadata: {name: agents}
---
# Until this has run, the node has no pod network and its kubelet reports NotReady.
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: agents, name: cni}
spec:
  selector: {matchLabels: {app: cni}}
  template:
    metadata: {labels: {app: cni}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
        - name: agent
          image: localhost/busybox:1
          env: [{name: ADDRESS, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]
          command:
            - sh
            - -ec
            - |
              cat > /net.d/partial <<END
              {"cniVersion": "1.0.0", "name": "pods", "plugins": [{
                "type": "bridge", "isDefaultGateway": true,
                "ipam": {"type": "host-local", "dataDir": "/run/cni-addresses",
                         "subnet": "10.244.${ADDRESS##*.}.0/24"}}]}
              END
              mv /net.d/partial /net.d/pods.conflist
              exec sleep infinity
          startupProbe:
            exec: {command: [test, -e, /net.d/pods.conflist]}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 600
          volumeMounts: [{name: config, mountPath: /net.d}]
      volumes:
        - {name: config, hostPath: {path: /var/lib/cni/net.d, type: DirectoryOrCreate}}
---
# This takes a while to come up, so a workload that is let in early finds /run/storage/up missing.
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: agents, name: storage}
spec:
  selector: {matchLabels: {app: storage}}
  template:
    metadata: {labels: {app: storage}}
    spec:
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
        - name: agent
          image: localhost/busybox:1
          command:
            - sh
            - -ec
            - |
              sleep 3
              while [ -e /disk/broken ]; do sleep 0.2; done
              touch /storage/up
              exec sleep infinity
          startupProbe:
            exec: {command: [test, -e, /storage/up]}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 600
          volumeMounts:
            - {name: state, mountPath: /storage}
            - {name: disk, mountPath: /disk}
      volumes:
        - {name: state, hostPath: {path: /run/storage, type: DirectoryOrCreate}}
        - {name: disk, hostPath: {path: /var/lib/storage, type: DirectoryOrCreate}}
