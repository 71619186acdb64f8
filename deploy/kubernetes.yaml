# Two replicas of the coordinator on one PostgreSQL. Set the image and the host name, then:
#
#   kubectl create secret generic crabbox-coordinator --from-env-file=coordinator.env
#   kubectl apply --filename deploy/kubernetes.yaml
#
# coordinator.env holds CRABBOX_ADMIN_TOKEN, CRABBOX_DATABASE_URL, the clouds' credentials and any other settings.
# Set CRABBOX_TRUSTED_PROXIES there to the addresses of the ingress controller's pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crabbox-coordinator
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: crabbox-coordinator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: crabbox-coordinator
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # 5 s for the service to stop sending requests, and 25 s to finish those that have begun.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: coordinator
          image: registry.example.com/crabbox-coordinator:0.1.0
          envFrom:
            - secretRef:
                name: crabbox-coordinator
          env:
            # Named, so that no pod starts without it and keeps a SQLite of its own.
            - name: CRABBOX_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: crabbox-coordinator
                  key: CRABBOX_DATABASE_URL
          ports:
            - name: http
              containerPort: 8787
          readinessProbe:
            httpGet:
              path: /v1/health
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          # Health fails with the database, which a restart would not mend.
          livenessProbe:
            tcpSocket:
              port: http
            initialDelaySeconds: 30
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests:
              cpu: 250m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
      volumes:
        # A box's host key is made here.
        - name: scratch
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crabbox-coordinator
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: crabbox-coordinator
---
apiVersion: v1
kind: Service
metadata:
  name: crabbox-coordinator
spec:
  selector:
    app.kubernetes.io/name: crabbox-coordinator
  ports:
    - name: http
      port: 80
      targetPort: http
---
# The controller must pass WebSockets, bodies of 24 MiB, and requests that take minutes, as making a box can.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: crabbox-coordinator
spec:
  tls:
    - hosts: [crabbox.example.com]
      secretName: crabbox-coordinator-tls
  rules:
    - host: crabbox.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: crabbox-coordinator
                port:
                  name: http
