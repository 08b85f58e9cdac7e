name: dev
