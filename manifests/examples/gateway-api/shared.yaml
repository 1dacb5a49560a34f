# Two teams share one public NLB, with a port each. The shop's TLS ends at the NLB, and a canary gets a tenth of its connections.
# It needs pod addresses in the VPC (Terway). See docs/gateway-api.md.
#
# Port 8443 opens once the shop has its certificate. For a trial, apply this file and then:
#
#   openssl req -x509 -newkey rsa:2048 -nodes -days 90 -subj /CN=shop.example.com \
#     -addext subjectAltName=DNS:shop.example.com -keyout tls.key -out tls.crt
#   kubectl -n shop create secret tls shop-tls --cert tls.crt --key tls.key
apiVersion: v1
kind: Namespace
metadata:
  name: edge
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: Namespace
metadata:
  name: chat
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: shared
  namespace: edge
spec:
  gatewayClassName: alicloud-nlb
  listeners:
    - name: shop
      protocol: TLS
      port: 8443
      tls:
        mode: Terminate
        certificateRefs:
          - name: shop-tls
            namespace: shop
      allowedRoutes:
        namespaces:
          from: Selector
          selector:
            matchLabels:
              kubernetes.io/metadata.name: shop
    - name: chat
      protocol: TCP
      port: 9000
      allowedRoutes:
        namespaces:
          from: Selector
          selector:
            matchLabels:
              kubernetes.io/metadata.name: chat
---
# The shop keeps its certificate in its own namespace, and lets the Gateways of edge use it.
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata:
  name: shop-tls
  namespace: shop
spec:
  from:
    - group: gateway.networking.k8s.io
      kind: Gateway
      namespace: edge
  to:
    - group: ""
      kind: Secret
      name: shop-tls
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata:
  name: shop
  namespace: shop
spec:
  parentRefs:
    - name: shared
      namespace: edge
      sectionName: shop
  # A TLSRoute must have a host name, but an NLB does not route by it: the route gets every connection to its port.
  hostnames:
    - shop.example.com
  rules:
    - backendRefs:
        - name: shop
          port: 80
          weight: 90
        - name: shop-canary
          port: 80
          weight: 10
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: chat
  namespace: chat
spec:
  parentRefs:
    - name: shared
      namespace: edge
      sectionName: chat
  rules:
    - backendRefs:
        - name: chat
          port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  namespace: shop
spec:
  selector:
    app: shop
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      readinessGates:
        - conditionType: service.readiness.alibabacloud.com/shop
      containers:
        - name: web
          image: nginxinc/nginx-unprivileged:stable
          ports:
            - containerPort: 8080
          lifecycle:
            preStop:
              exec:
                command: [sleep, "15"]
---
apiVersion: v1
kind: Service
metadata:
  name: shop-canary
  namespace: shop
spec:
  selector:
    app: shop-canary
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-canary
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels:
      app: shop-canary
  template:
    metadata:
      labels:
        app: shop-canary
    spec:
      readinessGates:
        - conditionType: service.readiness.alibabacloud.com/shop-canary
      containers:
        - name: web
          image: nginxinc/nginx-unprivileged:stable
          ports:
            - containerPort: 8080
          lifecycle:
            preStop:
              exec:
                command: [sleep, "15"]
---
apiVersion: v1
kind: Service
metadata:
  name: chat
  namespace: chat
spec:
  selector:
    app: chat
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  namespace: chat
spec:
  replicas: 2
  selector:
    matchLabels:
      app: chat
  template:
    metadata:
      labels:
        app: chat
    spec:
      readinessGates:
        - conditionType: service.readiness.alibabacloud.com/chat
      containers:
        - name: web
          image: nginxinc/nginx-unprivileged:stable
          ports:
            - containerPort: 8080
          lifecycle:
            preStop:
              exec:
                command: [sleep, "15"]
