# A public NLB in two zones. Without zone-maps it takes the zones of the cloud config or the nodes.
apiVersion: v1
kind: Service
metadata:
  name: web-nlb
  annotations:
    service.beta.kubernetes.io/alibaba-cloud-loadbalancer-zone-maps: cn-hangzhou-h:vsw-example-a,cn-hangzhou-i:vsw-example-b
spec:
  type: LoadBalancer
  loadBalancerClass: alibabacloud.com/nlb
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
