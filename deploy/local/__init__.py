"""Runs the Helm chart's pods as processes on loopback, with no Docker and no Kubernetes."""
