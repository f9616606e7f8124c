"""Kubernetes."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import IN_CONTAINER, Software

POD_VARIABLE = "KUBERNETES_PORT"  # This is set inside a pod.

SOFTWARE = Software("kubernetes", clients={"kubectl": IN_CONTAINER}, errors={r"OOMKilled": signatures.OOM_KILL})
