"""Files that live in memory. Conda's Pythons are built for an old C library, and so have no os.memfd_create."""

import ctypes
import errno
import fcntl
import os

_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _NO_MORE_SEALS, _NO_SHRINKING, _NO_GROWING = 1033, 1, 2, 4
_SYSTEM_CALL = {"x86_64": 319, "aarch64": 279, "ppc64le": 360}  # for a C library before 2.27, as CentOS 7 has


def create(name: str, is_inherited: bool = False) -> int:
    """Raises OSError."""
    libc = ctypes.CDLL(None, use_errno=True)
    arguments = name.encode(), ctypes.c_ulong(_ALLOW_SEALING | (0 if is_inherited else _CLOSE_ON_EXEC))
    if hasattr(libc, "memfd_create"):
        fd: int = libc.memfd_create(*arguments)
    elif number := _SYSTEM_CALL.get(os.uname().machine):
        fd = libc.syscall(ctypes.c_long(number), *arguments)
    else:
        raise OSError(errno.ENOSYS, "the C library has no memfd_create")
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def fix_size(fd: int) -> None:
    fcntl.fcntl(fd, _ADD_SEALS, _NO_SHRINKING | _NO_GROWING | _NO_MORE_SEALS)
