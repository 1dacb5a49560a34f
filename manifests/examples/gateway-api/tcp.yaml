# A public NLB with one TCP port, in front of the pods of a ClusterIP Service. See docs/gateway-api.md.
# That needs pod addresses in the VPC (Terway). Elsewhere, give the Service the type NodePort, and drop the readiness gate.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: hello
spec:
  gatewayClassName: alicloud-nlb
  listeners:
    - name: tcp
      protocol: TCP
      port: 8000
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: hello
spec:
  parentRefs:
    - name: hello
  rules:
    - backendRefs:
        - name: hello
          port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector:
    app: hello
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      readinessGates:
        - conditionType: service.readiness.alibabacloud.com/hello
      containers:
        - name: web
          image: nginxinc/nginx-unprivileged:stable
          ports:
            - containerPort: 8080
          lifecycle:
            preStop:
              exec:
                command: [sleep, "15"]
