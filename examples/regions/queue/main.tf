variable "env" {
  type = string
}

variable "region" {
  type = string
}

resource "terraform_data" "queue" {
  input = {
    name      = "orders-${var.env}-${var.region}"
    keep_days = 4
  }
}

output "queue" {
  value = terraform_data.queue.input
}
