env    = "dev"
region = "ap"
