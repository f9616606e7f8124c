"""Makes files that live in memory. Conda's Pythons are built for an old C library, and have no os.memfd_create."""

import ctypes
import errno
import fcntl
import os

# The values are those of MFD_* in <linux/memfd.h>, and of F_ADD_SEALS and F_SEAL_* in <linux/fcntl.h>.
_CLOSE_ON_EXEC = 1
_ALLOW_SEALING = 2
_ADD_SEALS = 1033
_NO_MORE_SEALS = 1
_NO_SHRINKING = 2
_NO_GROWING = 4
# glibc before 2.27, as in CentOS 7, has no function for it, so the system call is made by its number.
_SYSTEM_CALL = {"x86_64": 319, "aarch64": 279, "ppc64le": 360}


def create(name: str, is_inherited: bool = False) -> int:
    """Returns the descriptor of a new, empty file in memory. Raises OSError."""
    libc = ctypes.CDLL(None, use_errno=True)
    flags = _ALLOW_SEALING if is_inherited else _ALLOW_SEALING | _CLOSE_ON_EXEC
    arguments = (name.encode(), ctypes.c_ulong(flags))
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
    """Seals the file, so that no process can make it shorter or longer."""
    fcntl.fcntl(fd, _ADD_SEALS, _NO_SHRINKING | _NO_GROWING | _NO_MORE_SEALS)
