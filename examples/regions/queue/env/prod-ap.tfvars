env    = "prod"
region = "ap"
