"""Docker, and the container runtimes that are used in the same way."""

from trainwatch.ecosystem.software import IN_CONTAINER, Software

CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")  # One of these exists inside a container.

SOFTWARE = Software(
    "docker",
    clients=dict.fromkeys(["docker", "docker-compose", "podman", "nerdctl"], IN_CONTAINER),
    line_prefixes=(r"\d{4}-\d\d-\d\dT[\d:.]+Z ",),  # `docker logs --timestamps` prints this, and so does kubectl.
)
