# What the conformance tests for TCP, UDP and TLS expect to find. It has no Gateway: each test brings its own.
# The suite waits for a pod in each of its three namespaces, and adds the Secrets. programs_test.go plays the pods.
apiVersion: v1
kind: Namespace
metadata: {name: gateway-conformance-infra}
---
apiVersion: v1
kind: Namespace
metadata: {name: gateway-conformance-app-backend}
---
apiVersion: v1
kind: Namespace
metadata: {name: gateway-conformance-web-backend}
---
apiVersion: v1
kind: Service
metadata: {name: tcp-backend, namespace: gateway-conformance-infra}
spec:
  selector: {app: tcp-backend}
  ports:
    - {name: plain, protocol: TCP, port: 3000, targetPort: 3000}
    - {name: tls, protocol: TCP, port: 8443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tcp-backend, namespace: gateway-conformance-infra}
spec:
  selector:
    matchLabels: {app: tcp-backend}
  template:
    metadata:
      labels: {app: tcp-backend}
    spec:
      containers:
        - name: server
          image: stand-in
          env: [{name: TCP_ECHO_SERVER, value: "1"}]
          ports: [{containerPort: 3000, protocol: TCP}, {containerPort: 8443, protocol: TCP}]
      volumes:
        - name: certificate
          secret: {secretName: tls-passthrough-checks-certificate}
---
apiVersion: v1
kind: Service
metadata: {name: tls-backend, namespace: gateway-conformance-infra}
spec:
  selector: {app: tls-backend}
  ports:
    - {name: tls, protocol: TCP, port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tls-backend, namespace: gateway-conformance-infra}
spec:
  selector:
    matchLabels: {app: tls-backend}
  template:
    metadata:
      labels: {app: tls-backend}
    spec:
      containers:
        - name: server
          image: stand-in
          env: [{name: TCP_ECHO_SERVER, value: "1"}]
          ports: [{containerPort: 8443, protocol: TCP}]
      volumes:
        - name: certificate
          secret: {secretName: tls-checks-certificate}
---
apiVersion: v1
kind: Service
metadata: {name: coredns, namespace: gateway-conformance-infra}
spec:
  selector: {app: coredns}
  ports:
    - {name: dns, protocol: UDP, port: 53, targetPort: 53}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: gateway-conformance-infra}
spec:
  selector:
    matchLabels: {app: coredns}
  template:
    metadata:
      labels: {app: coredns}
    spec:
      containers:
        - name: server
          image: stand-in
          env: [{name: DNS_SERVER, value: "1"}]
          ports: [{containerPort: 53, protocol: UDP}]
---
apiVersion: v1
kind: Service
metadata: {name: tls-backend, namespace: gateway-conformance-app-backend}
spec:
  selector: {app: tls-backend}
  ports:
    - {name: tls, protocol: TCP, port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tls-backend, namespace: gateway-conformance-app-backend}
spec:
  selector:
    matchLabels: {app: tls-backend}
  template:
    metadata:
      labels: {app: tls-backend}
    spec:
      containers:
        - name: server
          image: stand-in
          env: [{name: TCP_ECHO_SERVER, value: "1"}]
          ports: [{containerPort: 8443, protocol: TCP}]
      volumes:
        - name: certificate
          secret: {secretName: tls-passthrough-checks-certificate}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: idle, namespace: gateway-conformance-web-backend}
spec:
  selector:
    matchLabels: {app: idle}
  template:
    metadata:
      labels: {app: idle}
    spec:
      containers:
        - name: server
          image: stand-in
          env: [{name: TCP_ECHO_SERVER, value: "1"}]
          ports: [{containerPort: 3000, protocol: TCP}]
