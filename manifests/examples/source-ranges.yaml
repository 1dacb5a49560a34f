# A CLB that admits only some clients. The same field works for an NLB.
apiVersion: v1
kind: Service
metadata:
  name: web-office
spec:
  type: LoadBalancer
  loadBalancerSourceRanges:
    - 203.0.113.0/24
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
