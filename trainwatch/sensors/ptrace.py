"""Why stacks are denied on this machine, and the fix."""

import os

from trainwatch.sensors import procfs


def fix_for_denial(pid: int, attached: bool) -> str:
    scope = procfs.read("sys/kernel/yama/ptrace_scope").strip()
    status = procfs.read(f"{pid}/status")
    owner = procfs.number(status, b"Uid")
    in_container = os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")
    if scope == b"3":
        return "kernel.yama.ptrace_scope is 3, which allows nobody; an administrator must lower it and reboot"
    if os.geteuid() == 0 or (in_container and scope in (b"", b"0") and owner == os.geteuid()):
        return "Give the container the right to trace: docker run --cap-add SYS_PTRACE"
    if owner != os.geteuid():
        return "It runs as another user; run trainwatch as that user"
    if scope in (b"1", b"2"):
        allow = "sudo sysctl kernel.yama.ptrace_scope=0"
        if scope == b"2":
            return f"kernel.yama.ptrace_scope is 2. Run trainwatch as root, or: {allow}"
        if attached:
            return f'Attach as root (sudo "$(command -v trainwatch)" attach {pid}), or: {allow}'
        return f"Leave the probe on (no --no-probe; no python -I, -S or -E), or: {allow}"
    return "It is setuid, or has made itself undumpable, or a security module forbids tracing; run trainwatch as root"
