apiVersion: v2
name: poolsync
description: Keeps MetalLB, kube-vip or Cilium supplied with addresses
type: application
version: 0.3.0
appVersion: 0.3.0
