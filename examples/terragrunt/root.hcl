locals {
  settings = yamldecode(file(find_in_parent_folders("env.yaml")))
}

inputs = {
  env = local.settings.name
}
