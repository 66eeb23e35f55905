# One depot: an importer and a server over one volume. See docs/containers.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sealift-depot
data:
  # From `sealift trust show` on the connected side. The pod does not start until the spool's trust/ has it.
  fingerprint: FINGERPRINT
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sealift-depot
spec:
  serviceName: sealift-depot
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: sealift-depot }
  template:
    metadata:
      labels: { app.kubernetes.io/name: sealift-depot }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the server's --timeout, which is how long it waits for open downloads.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start visits every file of the store.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: init
          image: localhost/sealift-depot:0.2.0
          args: [init, --trust, /spool/trust, --fingerprint, $(FINGERPRINT)]
          env:
            - name: FINGERPRINT
              valueFrom:
                configMapKeyRef: { name: sealift-depot, key: fingerprint }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /var/lib/sealift }
            - { name: spool, mountPath: /spool, readOnly: true }
      containers:
        - name: import
          image: localhost/sealift-depot:0.2.0
          args: [import, --watch, /spool]
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /var/lib/sealift }
            - { name: spool, mountPath: /spool }
        - name: serve
          image: localhost/sealift-depot:0.2.0
          args: [serve, --listen, ":8080", --admin-listen, ":9760", --access-log, /logs/access.jsonl]
          ports:
            - { name: packages, containerPort: 8080 }
            - { name: admin, containerPort: 9760 }
          readinessProbe:
            httpGet: { path: /healthz, port: admin }
          # A restart does not mend a store, so this asks only that the process answers.
          livenessProbe:
            httpGet: { path: /metrics, port: admin }
            periodSeconds: 30
          resources:
            requests: { cpu: "1", memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /var/lib/sealift, readOnly: true }
            - { name: logs, mountPath: /logs }
      volumes:
        # Yours to make: whatever `sealift-depot receive`, or a person with a medium, can write bundles to.
        - name: spool
          persistentVolumeClaim: { claimName: sealift-spool }
  volumeClaimTemplates:
    - metadata: { name: store }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 500Gi }
    - metadata: { name: logs }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: sealift-depot
spec:
  selector: { app.kubernetes.io/name: sealift-depot }
  ports:
    - { name: packages, port: 80, targetPort: packages }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sealift-depot
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: sealift-depot }
  # With no rule for egress, the pod can start no connection.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: packages
    # Agents could signal to each other through the counters, so no sandbox may run in this namespace.
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports:
        - port: admin
