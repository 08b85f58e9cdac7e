env    = "prod"
region = "us"
