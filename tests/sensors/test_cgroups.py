"""Layouts of control groups, as copies of their files. `scripts/guest` tests the real thing."""

from trainwatch.model.usage import Headroom
from trainwatch.sensors.cgroups import Cgroups

GB = 10**9
MACHINE = Headroom(None, 64 * GB, 50 * GB)
V2 = "30 1 0:26 {} /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
V1 = "31 1 0:27 {} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
UNLIMITED = 9223372036854771712


def layout(root, membership, mounts, groups):
    files = {"proc/7/cgroup": membership, "proc/self/mountinfo": mounts}
    files |= {
        f"sys/fs/cgroup/{group}/{name}": text for group, contents in groups.items() for name, text in contents.items()
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return Cgroups(7, str(root))


def v2(limit, used, cache=0):
    return {"memory.max": limit, "memory.current": used, "memory.stat": f"active_file {cache}\ninactive_file 0"}


def v1(limit, used, cache=0, above=UNLIMITED):
    stat = f"hierarchical_memory_limit {above}\ntotal_active_file 0\ntotal_inactive_file {cache}"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used, "memory.stat": stat}


def room(cgroups):
    headroom, unseen = cgroups.headroom(MACHINE)
    return headroom.cgroup, headroom.room_bytes, cgroups.unseen + unseen


def test_the_ancestor_with_the_least_room_applies_and_the_page_cache_is_free(tmp_path):
    groups = {"a": v2(16 * GB, 15 * GB, cache=2 * GB), "a/b": v2(8 * GB, GB), "a/b/c": v2("max", GB)}
    assert room(layout(tmp_path, "0::/a/b/c", V2.format("/"), groups)) == ("/a", 3 * GB, [])


def test_the_machine_applies_where_it_has_less(tmp_path):
    assert room(layout(tmp_path, "0::/a", V2.format("/"), {"a": v2(128 * GB, GB)})) == (None, 50 * GB, [])


def test_memory_high_applies_in_a_container_with_its_own_cgroup_namespace(tmp_path):
    groups = {".": v2("max", GB) | {"memory.high": 4 * GB}}
    assert room(layout(tmp_path, "0::/", V2.format("/"), groups)) == ("/", 3 * GB, [])


def test_version_1_under_slurm_beside_an_empty_version_2(tmp_path):
    groups = {"memory/slurm/job": v1(8 * GB, 7 * GB, cache=GB), "memory/slurm/job/step": v1(UNLIMITED, GB)}
    groups["memory/slurm/job/step"]["memory.oom_control"] = "oom_kill_disable 0\noom_kill 2"
    cgroups = layout(tmp_path, "4:memory:/slurm/job/step\n0::/", V2.format("/") + V1.format("/"), groups)
    assert (room(cgroups), cgroups.oom_kills()) == (("/slurm/job", 2 * GB, []), 2)


def test_a_version_1_container_sees_only_its_branch_and_a_limit_from_above(tmp_path):
    groups = {"memory": v1(UNLIMITED, GB, above=4 * GB)}
    cgroups = layout(tmp_path, "4:memory:/docker/abc", V1.format("/docker/abc"), groups)
    assert room(cgroups) == ("/docker/abc", 3 * GB, [])


def test_a_group_that_is_not_mounted_is_unseen(tmp_path):
    name, _, unseen = room(layout(tmp_path, "0::/../other", V2.format("/"), {".": v2(GB, 0)}))
    assert (name, "not mounted" in unseen[0]) == (None, True)


def test_files_that_are_missing_or_empty_are_unseen_and_not_zero(tmp_path):
    groups = {"a": {"memory.max": 4 * GB}, "a/b": v2("", GB)}
    name, left, unseen = room(layout(tmp_path, "0::/a/b", V2.format("/"), groups))
    assert (name, left) == (None, 50 * GB)
    assert ["cgroup /a/b" in unseen[0], "cgroup /a uses" in unseen[1]] == [True, True]
