"""A run's folder on a mounted bucket. The stand-ins follow SEMANTICS.md of Mountpoint for S3 and of gcsfuse."""

import errno
import os
from pathlib import Path

import pytest
from support import TRAINWATCH, wait_until

from trainwatch.store import buckets, folder

# This runs the command line with its folder on gcsfuse.
ON_GCSFUSE = (
    "from trainwatch.cli import begin; begin.caching_driver_of = lambda _: 'gcsfuse'; "
    "import runpy; runpy.run_module('trainwatch', run_name='__main__')"
)


def refusing(number):
    def refuse(*_, **__):
        raise OSError(number, os.strerror(number))

    return refuse


@pytest.mark.parametrize("on_append", [errno.EPERM, errno.EACCES, None])
def test_a_folder_whose_files_are_final_is_refused_with_the_fix(tmp_path, monkeypatch, on_append):
    real_open = folder.open_private

    def open_once(path, flags):
        return refusing(on_append)() if on_append and path.exists() else real_open(path, flags)

    monkeypatch.setattr(folder, "open_private", open_once)
    monkeypatch.setattr(Path, "replace", refusing(errno.ENOSYS))
    monkeypatch.setattr(Path, "unlink", refusing(errno.EPERM))
    with pytest.raises(OSError, match="mounted S3 bucket") as raised:
        folder.create_run(tmp_path, "python")
    assert "Choose another folder with --out DIR" in folder.cannot_write(tmp_path, raised.value)
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1


def test_a_folder_that_is_only_full_is_kept_and_the_check_leaves_nothing(tmp_path, monkeypatch):
    assert folder.create_run(tmp_path, "python") == tmp_path
    monkeypatch.setattr(Path, "replace", refusing(errno.ENOSPC))
    assert folder.create_run(tmp_path, "python") == tmp_path
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("file_system", "driver"),
    [
        ("fuse.gcsfuse my-bucket rw,user_id=0", "gcsfuse"),
        ("fuse blobfuse2 rw,user_id=0", "blobfuse2"),
        ("nfs4 gcsfuse rw,vers=4.2", None),
        ("fuse.juicefs JuiceFS:data rw", None),
    ],
)
def test_a_driver_that_caches_is_known_by_the_folders_device(tmp_path, file_system, driver):
    device = tmp_path.stat().st_dev
    mountinfo = tmp_path / "mountinfo"
    mountinfo.write_text(
        "30 1 4095:1 / /other rw - fuse.s3fs s3fs rw\n"
        f"31 1 {os.major(device)}:{os.minor(device)} / /my\\040data rw,nosuid shared:7 - {file_system}\n"
    )
    assert buckets.caching_driver_of(tmp_path, mountinfo) == driver


def test_on_such_a_driver_a_watcher_exchanges_nothing_and_says_so(lab):
    command = lab.watching(lab.script("while going():\n    time.sleep(0.1)"), "--job-id", "seven")
    watcher = lab.start([TRAINWATCH[0], "-c", ON_GCSFUSE, *command[len(TRAINWATCH) :]])
    (digest,) = wait_until(lambda: list(lab.run_folder.glob("peers/*/*.digest")))
    lab.say_enough()
    assert (watcher.wait(60), digest.parent.name) == (0, digest.stem)
    assert "is on gcsfuse, which shows other nodes' files late" in lab.read("err.log")
