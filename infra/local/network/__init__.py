"""Keeps the local stack from real services: a proxy for HTTP, and a firewall for all that goes past it."""
