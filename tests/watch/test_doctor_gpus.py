"""What `trainwatch doctor` says about GPUs, which come from a stand-in for the driver's library."""

import json

import pytest


def checks_of_doctor(lab):
    """Runs `doctor`, and verifies that its exit status and its fixes match the problems that it lists."""
    result = lab.cli("doctor", "--format", "json")
    checks = json.loads(result.stdout)["checks"]
    assert result.returncode == any(check["status"] == "problem" for check in checks)
    assert all(check["fix"] for check in checks if check["status"] == "problem")
    return checks


@pytest.mark.parametrize(
    ("state", "problem"),
    [
        ("[gpu 0]\nutil = 99\nreasons = sw_power_cap\nprocess = 3999999 9000 99", None),
        ("[gpu 0]\nreasons = hw_power_brake", "throttled for power"),
        ("[gpu 0]\necc_uncorrected = 2", "2 uncorrected memory errors"),
        ("[gpu 0]\nprocess = 3999999 9000 0", "(pid 3999999) holds 9.4 GB"),
        ("[gpu 0]\nblock = nvmlDeviceGetClockInfo", "nvmlDeviceGetClockInfo does not return"),
        ("[gpu 0]\n[gpu 1]\nfail = * GPU_IS_LOST", "GPU 1 (unnamed) does not answer"),
        ("block = nvmlInit*", "nvmlInit does not return"),
        ("fail = nvmlInit* LIB_RM_VERSION_MISMATCH", "mismatch"),
    ],
)
def test_doctor_reports_the_problem_of_a_gpu(lab, nvml, state, problem):
    lab.use_gpus(nvml, state)
    checks = checks_of_doctor(lab)
    problems = [check["text"] for check in checks if (check["topic"], check["status"]) == ("GPUs", "problem")]
    assert [problem in text for text in problems] == ([True] if problem else [])
    assert "ok" in [check["status"] for check in checks if check["topic"] == "stacks"]


def test_doctor_gives_the_fix_for_a_low_limit(lab):
    result = lab.complete(["sh", "-c", "ulimit -Sn 256; exec trainwatch doctor"], text=True)
    assert result.returncode == 1
    assert "PROBLEM limits 256 open files ulimit -n" in " ".join(result.stdout.split())
