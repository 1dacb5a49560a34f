# HTTPS that ends at a CLB, with a redirect from HTTP. The pods speak plain HTTP.
# cert-id names a CLB server certificate in the same region.
apiVersion: v1
kind: Service
metadata:
  name: web-https
  annotations:
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-protocol-port: http:80,https:443
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-forward-port: "80:443"
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-cert-id: clb-certificate-example
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-tls-cipher-policy: tls_cipher_policy_1_2_strict_with_1_3
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-xforwardedfor-proto: "on"
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
    - name: https
      port: 443
      targetPort: 8080
