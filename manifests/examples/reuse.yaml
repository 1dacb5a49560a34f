# Adds a port to a CLB that you created yourself. Deleting the Service leaves the instance.
apiVersion: v1
kind: Service
metadata:
  name: web-reused
  annotations:
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-id: lb-example
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-force-override-listeners: "true"
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
