# A gateway whose ports need different settings. An annotation for one port wins over that for the whole Service.
apiVersion: v1
kind: Service
metadata:
  name: gateway
  annotations:
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-health-check-interval: "5"
    # Port 80 is checked over HTTP, and more often.
    alicloud-ccm.io/port.80.health-check-type: http
    alicloud-ccm.io/port.80.health-check-uri: /ready
    alicloud-ccm.io/port.80.health-check-interval: "2"
    # Only port 443 gets the PROXY header, which the pods must expect there.
    alicloud-ccm.io/port.443.proxy-protocol: "on"
spec:
  type: LoadBalancer
  selector:
    app: gateway
  ports:
    - name: tls
      port: 443
      targetPort: 8443
    - name: http
      port: 80
      targetPort: 8080
