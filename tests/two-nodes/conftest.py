"""Fixtures for the tests that `scripts/cluster` runs."""

import pytest
from nodes import Node, make_network


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    make_network(tmp_path_factory.mktemp("network"))


@pytest.fixture
def nodes(network, lab):
    lab.env["GLOO_SOCKET_IFNAME"] = "eth0"
    nodes = [Node(lab, "node1"), Node(lab, "node2")]
    yield nodes
    for node in nodes:
        node.unplug()
