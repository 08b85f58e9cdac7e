include "root" {
  path = find_in_parent_folders("root.hcl")
}

terraform {
  source = "../../../modules/app"
}

dependency "network" {
  config_path  = "../network"
  mock_outputs = { name = "mock" }
}

inputs = {
  network = dependency.network.outputs.name
}
