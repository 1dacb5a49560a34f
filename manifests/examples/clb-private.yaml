# A CLB that only the VPC can reach. Without vswitch-id it goes into a vSwitch of the cloud config.
apiVersion: v1
kind: Service
metadata:
  name: web-private
  annotations:
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type: intranet
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-vswitch-id: vsw-example-a
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
