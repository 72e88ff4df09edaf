# Reserves the next free /29 of a parent in NetBox, with the tag that poolsync.yaml adopts.
terraform {
  required_providers {
    netbox = {
      source  = "e-breuninger/netbox"
      version = "~> 5.7"
    }
  }
}

# Reads NETBOX_SERVER_URL and NETBOX_API_TOKEN.
provider "netbox" {}

data "netbox_prefix" "parent" {
  prefix = "192.0.2.0/24"
}

resource "netbox_tag" "load_balancer" {
  name = "k8s-lb"
  slug = "k8s-lb"
}

resource "netbox_available_prefix" "load_balancer" {
  parent_prefix_id = data.netbox_prefix.parent.id
  prefix_length    = 29
  status           = "active"
  description      = "Kubernetes LoadBalancer Services"
  tags             = [netbox_tag.load_balancer.name]

  # Services hold these addresses, which Terraform cannot see.
  lifecycle {
    prevent_destroy = true
  }
}
