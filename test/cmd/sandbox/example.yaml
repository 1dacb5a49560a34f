# The sandbox runs no images: each pod is a local server that answers with its name on the declared ports.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxSurge: 100%
      maxUnavailable: 0
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      # A new pod is ready only once the NLB finds it healthy.
      readinessGates:
        - conditionType: service.readiness.alibabacloud.com/web-nlb
      containers:
        - name: web
          image: example.com/web:1
          ports:
            - containerPort: 8080
          # An old pod goes on serving until the balancers have let go of it.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "6"]
---
# A Classic Load Balancer in front of the nodes.
apiVersion: v1
kind: Service
metadata:
  name: web-clb
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - port: 8000
      targetPort: 8080
---
# A Network Load Balancer straight in front of the pods.
apiVersion: v1
kind: Service
metadata:
  name: web-nlb
  annotations:
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-zone-maps: cn-hangzhou-h:vsw-bp1example000000000h,cn-hangzhou-i:vsw-bp1example000000000i
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-health-check-interval: "1"
    service.beta.kubernetes.io/backend-type: eni
spec:
  type: LoadBalancer
  loadBalancerClass: alibabacloud.com/nlb
  selector:
    app: web
  ports:
    - port: 8000
      targetPort: 8080
