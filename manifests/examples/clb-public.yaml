# A public CLB. Wait for it with:
#   kubectl wait service/web --for=condition=LoadBalancerReady
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
