variable "namespace_name" {
  type = string
}

variable "environment_type" {
  type = string
}

resource "kubernetes_namespace_v1" "this" {
  metadata {
    name   = var.namespace_name
    labels = { tier = var.environment_type }
  }
}

resource "kubernetes_resource_quota_v1" "this" {
  metadata {
    name      = "budget"
    namespace = kubernetes_namespace_v1.this.id
  }
  spec {
    hard = { pods = var.environment_type == "dev" ? 10 : 40 }
  }
}

resource "kubernetes_limit_range_v1" "this" {
  metadata {
    name      = "defaults"
    namespace = kubernetes_namespace_v1.this.id
  }
  spec {
    limit {
      type    = "Container"
      default = { cpu = "250m", memory = "256Mi" }
    }
  }
}

output "namespace_name" {
  value = kubernetes_namespace_v1.this.id
}

output "quota_name" {
  value = kubernetes_resource_quota_v1.this.metadata[0].name
}

output "provisioning_status" {
  value = "ready"
}
