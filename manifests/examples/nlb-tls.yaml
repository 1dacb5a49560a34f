# TLS that ends at an NLB. cert-id names a certificate of the Certificate Management Service.
apiVersion: v1
kind: Service
metadata:
  name: web-tls
  annotations:
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-protocol-port: tcpssl:443
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-cert-id: nlb-certificate-example
spec:
  type: LoadBalancer
  loadBalancerClass: alibabacloud.com/nlb
  selector:
    app: web
  ports:
    - name: tls
      port: 443
      targetPort: 8080
