resource "random_pet" "cluster" {}

output "name" {
  value = random_pet.cluster.id
}

output "zones" {
  value = ["a", "b"]
}
