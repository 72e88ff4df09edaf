# poolsync supplies the addresses. Announcing them is up to a policy like this one.
apiVersion: cilium.io/v2alpha1
kind: CiliumL2AnnouncementPolicy
metadata:
  name: all
spec:
  loadBalancerIPs: true
---
apiVersion: v1
kind: Service
metadata:
  name: dns
  annotations:
    lbipam.cilium.io/ips: 192.168.1.222
spec:
  type: LoadBalancer
  selector: { app: dns }
  ports: [{ port: 53, protocol: UDP }]
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  labels: { exposure: public }
spec:
  type: LoadBalancer
  selector: { app: shop }
  ports: [{ port: 443 }]
