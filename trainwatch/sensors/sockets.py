"""Reads where a process's internet sockets lead. psutil could, but it would add 1.3 MB to the watcher."""

import ipaddress
import struct

from trainwatch.model.stacks import Endpoint, EndpointKind
from trainwatch.sensors import procfs

MAX_TABLE_BYTES = 8 << 20  # This is about 50,000 sockets.


class Sockets:
    """The internet sockets in a process's network namespace, of which a busy machine has thousands."""

    def __init__(self, pid: int) -> None:
        tables = (procfs.read(f"{pid}/net/{name}", MAX_TABLE_BYTES) for name in ("tcp", "tcp6", "udp", "udp6"))
        # The kernel's Documentation/networking/proc_net_tcp.rst describes the columns.
        rows = (line.split() for table in tables for line in table.splitlines()[1:])
        self._ends = {b"socket:[%s]" % row[9]: (row[1], row[2]) for row in rows if len(row) > 9}

    def endpoint_of(self, link: str) -> Endpoint:
        """Takes the target of a descriptor, such as "socket:[4118703]"."""
        own, peer = self._ends.get(link.encode(), (b":0", b":0"))
        if port := _port_in(peer):
            return Endpoint(EndpointKind.CONNECTED_SOCKET, f"{_address_in(peer)}:{port}")
        if port := _port_in(own):
            return Endpoint(EndpointKind.LISTENING_SOCKET, str(port))
        return Endpoint(EndpointKind.LOCAL_SOCKET)


def _port_in(column: bytes) -> int:
    return int(column.partition(b":")[2], 16)


def _address_in(column: bytes) -> str:
    """The kernel prints each 32 bits of an address as a number in the machine's byte order."""
    digits = column.partition(b":")[0]
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    mapped = address.ipv4_mapped if isinstance(address, ipaddress.IPv6Address) else None
    return f"::ffff:{mapped}" if mapped else str(address)
