variable "environment" { type = string }
variable "replicas" { type = number }
variable "release" { type = string }

resource "terraform_data" "server" {
  count = var.replicas
  input = "${var.environment}-${count.index} runs ${var.release}"
}

output "release" {
  value = var.release
}
