name: prod
