variable "release" {
  type = string
}

variable "replicas" {
  type = number
}

resource "random_pet" "service" {}

resource "random_password" "database" {
  length = 24
}

resource "null_resource" "replica" {
  count    = var.replicas
  triggers = { release = var.release }
}

output "url" {
  value = "https://${random_pet.service.id}.example.com"
}

output "replicas" {
  value = null_resource.replica[*].id
}

output "database_password" {
  value     = random_password.database.result
  sensitive = true
}
