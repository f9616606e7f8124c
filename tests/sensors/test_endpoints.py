"""What a thread waits on is written and read in the format that released recordings have."""

import os
import select
import socket
import termios
import threading

import pytest
from support import wait_until

from trainwatch.model.stacks import Endpoint, EndpointKind, OpenFile, Wait
from trainwatch.model.usage import Group
from trainwatch.sensors.sockets import Sockets
from trainwatch.sensors.waits import Waits

STORED = {
    "a socket to 10.0.0.7:443": (EndpointKind.CONNECTED_SOCKET, "10.0.0.7:443"),
    "a socket on port 29500": (EndpointKind.LISTENING_SOCKET, "29500"),
    "a local socket": (EndpointKind.LOCAL_SOCKET, ""),
    "pipe:[81]": (EndpointKind.PIPE, "pipe:[81]"),
    "/dev/pts/3": (EndpointKind.TERMINAL, "/dev/pts/3"),
    "/dev/tty": (EndpointKind.TERMINAL, "/dev/tty"),
    "/dev/ptmx": (EndpointKind.PTY_MASTER, "/dev/ptmx"),
    "/data/a socket to me": (EndpointKind.FILE, "/data/a socket to me"),
    "anon_inode:[eventfd]": (EndpointKind.FILE, "anon_inode:[eventfd]"),
    "": (EndpointKind.UNKNOWN, ""),
}


@pytest.mark.parametrize("target", STORED)
def test_a_stored_target_is_read_and_written_unchanged(target):
    endpoint = Endpoint(*STORED[target])
    assert Wait("read", targets=(target,)).endpoints == (endpoint,)
    assert OpenFile(3, target).endpoint == endpoint
    assert endpoint.target == target
    assert endpoint.is_socket == target.startswith("a ")


def test_only_a_connection_beyond_loopback_is_remote():
    targets = [*STORED, "a socket to 127.0.0.1:80", "a socket to ::1:80"]
    assert [target for target in targets if Endpoint.parse(target).is_remote] == ["a socket to 10.0.0.7:443"]


def test_shared_tensors_are_recognized_by_their_stored_name():
    assert Group("tensors shared through /dev/shm", 9).is_shared_tensors
    assert not Group("files in /tensors", 9).is_shared_tensors


def test_the_sockets_that_a_real_thread_waits_on_are_told_apart():
    if not os.path.exists("/proc/self/syscall"):
        pytest.skip("this kernel does not show system calls")
    local, local_peer = socket.socketpair()
    with local, local_peer, socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)) as client, server.accept()[0]:
            thread = threading.Thread(target=select.select, args=([local, server, client], [], [], 60))
            thread.start()

            def poll_of_thread():
                wait = Waits(os.getpid(), str).of(thread.native_id, "S")
                return wait if wait and wait.call == "poll" else None

            wait = wait_until(poll_of_thread)
            local_peer.send(b"!")
            thread.join()
    assert set(wait.targets) == {"a local socket", f"a socket on port {port}", f"a socket to 127.0.0.1:{port}"}
    assert wait.is_on(EndpointKind.PIPE, EndpointKind.LOCAL_SOCKET)
    assert not wait.is_on(EndpointKind.PIPE)


def test_the_device_that_a_real_ioctl_waits_on_is_named():
    """A GPU's driver is called so. Here it is a terminal, whose lock a blocked writer holds."""
    if not os.path.exists("/proc/self/syscall"):
        pytest.skip("this kernel does not show system calls")
    master, terminal = os.openpty()
    writer = threading.Thread(target=os.write, args=(terminal, bytes(1 << 17)))
    caller = threading.Thread(target=termios.tcflow, args=(terminal, termios.TCIOFF))

    def wait_of(thread):
        wait = Waits(os.getpid(), str).of(thread.native_id, "S")
        return wait if wait and wait.targets else None

    writer.start()
    wait_until(lambda: wait_of(writer))
    caller.start()
    wait = wait_until(lambda: wait_of(caller))
    assert (wait.call, wait.targets) == ("other", (os.ttyname(terminal),))
    while writer.is_alive() or caller.is_alive():
        if select.select([master], [], [], 0.01)[0]:
            os.read(master, 1 << 16)
    os.close(master)
    os.close(terminal)


@pytest.mark.parametrize(
    ("family", "host"), [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"), (socket.AF_INET6, "::ffff:127.0.0.1")]
)
def test_a_peer_has_the_address_that_the_socket_itself_gives(family, host):
    try:
        server = socket.create_server((host, 0), family=family, dualstack_ipv6=family == socket.AF_INET6)
    except (OSError, ValueError):
        pytest.skip("this machine has no IPv6")
    with server, socket.create_connection(server.getsockname()[:2]) as client:
        endpoint = Sockets(os.getpid()).endpoint_of(os.readlink(f"/proc/self/fd/{client.fileno()}"))
        assert endpoint == Endpoint(EndpointKind.CONNECTED_SOCKET, "{}:{}".format(*client.getpeername()))
