"""Which GPU a process uses, from entries of /proc in the shape that each vendor's driver gives them."""

import pytest

from trainwatch.model.records import ProcessInfo
from trainwatch.sensors import procfs
from trainwatch.sensors.gpu_use import CHECK_EVERY_UPDATES, LIST_ANYWAY_AFTER_UPDATES, GpuUse

RENDER = "/dev/dri/renderD128"
AMD = ["/dev/kfd", RENDER]
ROCM = ["/dev/kfd", "/opt/rocm/lib/libhsa-runtime64.so.1"]
LEVEL_ZERO = ["/usr/lib/libze_intel_gpu.so.1"]


def amdgpu(vram_kib):
    return f"drm-driver:\tamdgpu\ndrm-memory-vram:\t{vram_kib} KiB\ndrm-memory-gtt: \t2088 KiB\n"


def xe(vram_mib):
    return f"drm-driver:\txe\ndrm-total-gtt:\t0\ndrm-total-vram0:\t{vram_mib} MiB\ndrm-total-cycles-ccs:\t7655183225\n"


def python(pid, forked=False):
    return ProcessInfo(pid, 0, 1, 1, "python", ("python",), python=True, forked=forked)


@pytest.fixture
def proc(monkeypatch):
    """Returns a function that adds a process to a /proc that has no others."""
    files, links = {}, {}
    monkeypatch.setattr(procfs, "read", lambda path, limit=0: files.get(path, "").encode())
    monkeypatch.setattr(procfs, "targets_of", lambda pid, oldest: dict(links.get(pid, {})))
    monkeypatch.setattr(procfs, "count_descriptors", lambda pid: len(links.get(pid, {})))

    def add(pid, devices, mapped=(), drm=""):
        links[pid] = dict(enumerate(devices, 3))
        for fd in links[pid]:
            files[f"{pid}/fdinfo/{fd}"] = f"pos:\t0\nflags:\t02100002\n{drm}"
        files[f"{pid}/maps"] = "".join(f"7f00-7f10 r--s 00000000 00:05 9    {path}\n" for path in mapped)

    return add


CASES = {
    "ROCm": (AMD, ROCM, amdgpu(9_400_000), "AMD"),
    "ROCm on a kernel that counts no memory": (AMD, ROCM, "", "AMD"),
    "a ROCm build that only probed": (AMD, ROCM, amdgpu(12), None),
    "a ROCm build that found no GPU": (["/dev/kfd"], ROCM, "", None),
    "EGL on an AMD GPU": ([RENDER], ["/usr/lib/libEGL_mesa.so.0"], amdgpu(400_000), None),
    "an Intel GPU": ([RENDER], LEVEL_ZERO, xe(5200), "Intel"),
    "an Intel build that only probed": ([RENDER, "/dev/accel/accel0"], LEVEL_ZERO, xe(2), None),
    "EGL on an Intel GPU": ([RENDER], ["/usr/lib/libEGL_mesa.so.0"], xe(300), None),
    "Gaudi": (["/dev/accel/accel3"], ["/usr/lib/habanalabs/libSynapse.so"], "", "Intel Gaudi"),
    "a TPU": (["/dev/vfio/vfio", "/dev/vfio/0"], ["/env/libtpu/libtpu.so"], "", "Google TPU"),
    "a network card that is passed through": (["/dev/vfio/vfio", "/dev/vfio/0"], [], "", None),
}


@pytest.mark.parametrize("name", CASES)
def test_the_vendor_is_named_only_if_the_job_computes_on_its_hardware(proc, name):
    devices, mapped, drm, vendor = CASES[name]
    proc(7, devices, mapped, drm)
    use = GpuUse()
    use.update([python(7)])
    assert (use.unreadable_vendor, use.has_cuda, use.nvidia_devices) == (vendor, False, set())


@pytest.mark.parametrize(
    ("devices", "mapped", "has_cuda", "opened"),
    [
        (["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia2"], ["/dev/nvidia-uvm"], True, {"/dev/nvidia2"}),
        (["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia2"], [], False, {"/dev/nvidia2"}),
        (["/dev/nvidiactl"], [], False, set()),
        (["/dev/dxg"], [], False, {"/dev/dxg"}),
        (["/dev/nvmap", "/dev/nvgpu/igpu0/ctrl"], ["/usr/lib/libcuda.so.1.1"], True, {"/dev/nvgpu/igpu0/ctrl"}),
    ],
    ids=["a context", "a probe", "no visible GPU", "WSL", "Jetson"],
)
def test_the_signs_of_cuda(proc, devices, mapped, has_cuda, opened):
    proc(7, devices, mapped)
    use = GpuUse()
    use.update([python(7)])
    assert (use.has_cuda, use.nvidia_devices) == (has_cuda, opened)


def test_a_gpu_that_one_of_many_forked_workers_opens_is_found_and_is_forgotten_when_that_ends(proc):
    processes = [python(7), *(python(pid, forked=True) for pid in range(10, 50))]
    proc(33, ["/dev/nvidia0"])
    use = GpuUse()
    for _ in range(5):
        use.update(processes, is_urgent=True)
    assert use.nvidia_devices == {"/dev/nvidia0"}
    use.update(processes[:1], is_urgent=True)
    assert use.nvidia_devices == set()


def test_a_gpu_is_found_at_once_if_it_adds_descriptors_and_later_if_it_takes_the_place_of_another(proc):
    processes = [python(7), python(8)]
    proc(7, ["/dev/null"])
    proc(8, ["/dev/null"])
    use = GpuUse()
    use.update(processes)
    proc(7, ["/dev/null", "/dev/nvidia0"])
    proc(8, ["/dev/nvidia1"])
    use.update(processes)
    assert use.nvidia_devices == {"/dev/nvidia0"}
    for _ in range(LIST_ANYWAY_AFTER_UPDATES + CHECK_EVERY_UPDATES):
        use.update(processes)
    assert use.nvidia_devices == {"/dev/nvidia0", "/dev/nvidia1"}
