variable "acl" { type = string }

resource "terraform_data" "bucket" {
  input = { name = "assets", acl = var.acl }
}
