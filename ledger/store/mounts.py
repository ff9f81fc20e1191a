"""What the file system under a path can do for SQLite."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

MOUNT_TABLE = Path("/proc/self/mounts")
# An unknown type counts as a network file system, because that mistake costs only speed.
_LOCAL_TYPES = re.compile(
    r"ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|jfs|nilfs2|reiserfs|ubifs|ecryptfs|tmpfs|ramfs|rootfs|overlay|aufs"
    r"|vfat|exfat|ntfs3?|hfsplus|fuseblk|fuse\.fuse-overlayfs|local"
)
# With these types and options a lock seems to work, but no other machine sees it.
_UNSHARED_LOCKS = re.compile(
    r"fuse\.(sshfs|rclone|s3fs|gcsfuse)|vboxsf|nolocks?|locallocks|local_lock=(all|posix)|nobrl|localflock|noflock"
)


class Mount(NamedTuple):
    type: str = "local"
    options: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        return bool(_LOCAL_TYPES.fullmatch(self.type)) or "local" in self.options

    @property
    def unshared_locks(self) -> str | None:
        """The type or option that keeps this machine's locks from the others, if there is one."""
        return None if self.is_local else next(filter(_UNSHARED_LOCKS.fullmatch, (self.type, *self.options)), None)


def mount_of(path: Path) -> Mount:
    """Return the file system that holds a path, which need not exist. It is local if the system does not say."""
    path = path.resolve()
    device = None
    with suppress(OSError):
        device = path.parent.stat().st_dev  # which also wakes an automounter
    return _find_mount(path, device)


@lru_cache(maxsize=64)
def _find_mount(path: Path, device: int | None) -> Mount:
    """Look a path up in the mount table. `device` serves only the cache, so that a new mount is noticed."""
    if sys.platform == "win32":  # where a mapped drive resolves to the name of its share
        return Mount("smb") if path.drive.startswith("\\\\") else Mount()
    mounts: dict[str, Mount] = {}
    with suppress(OSError):
        mounts = dict(_linux_mounts() if MOUNT_TABLE.exists() else _bsd_mounts())
    return next((mounts[str(each)] for each in (path, *path.parents) if str(each) in mounts), Mount())


def _linux_mounts() -> Iterator[tuple[str, Mount]]:
    for place, name, options in re.findall(
        r"(?m)^[^ ]* ([^ ]+) ([^ ]+) ([^ ]+) ", os.fsdecode(MOUNT_TABLE.read_bytes())
    ):
        unescaped = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), place)
        yield unescaped, Mount(name, tuple(options.split(",")))


def _bsd_mounts() -> Iterator[tuple[str, Mount]]:
    import subprocess  # slow to import

    listing = os.fsdecode(subprocess.run(["/sbin/mount"], capture_output=True).stdout)
    for place, description in re.findall(r"(?m) on (/.*) \((.+)\)$", listing):
        name, *options = description.split(", ")
        yield place, Mount(name, tuple(options))
