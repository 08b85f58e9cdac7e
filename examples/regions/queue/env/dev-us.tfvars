env    = "dev"
region = "us"
