"""Creates the node's cgroup within the caller's limits, and mounts it in the node. Supports cgroup v1 and v2."""

from pathlib import Path

from tools.stack.shell import StackError, run

MOUNT = Path("/sys/fs/cgroup")
V2_CONTROLLERS = ("cpu", "cpuset", "memory", "pids")
V2_LIMITS = ("cpu.max", "memory.max", "pids.max")


def is_v2() -> bool:
    return (MOUNT / "cgroup.controllers").exists()


def _memberships() -> dict[str, str]:
    """This process's cgroup by hierarchy, such as "cpu,cpuacct"; v2's hierarchy has no name."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return {hierarchy: path.lstrip("/") for _, hierarchy, path in (line.split(":", 2) for line in lines)}


def _v1_mounts() -> dict[str, Path]:
    mounts = {hierarchy: MOUNT / hierarchy.removeprefix("name=") for hierarchy in _memberships() if hierarchy}
    return {hierarchy: mount for hierarchy, mount in mounts.items() if mount.exists()}


def create(name: str) -> list[Path]:
    try:
        return [_create_v2(name)] if is_v2() else _create_v1(name)
    except OSError as error:
        raise StackError(f"cannot make a cgroup for the node ({error})") from None


def _create_v1(name: str) -> list[Path]:
    groups = [mount / _memberships()[hierarchy] / name for hierarchy, mount in _v1_mounts().items()]
    for group in groups:
        group.mkdir(exist_ok=True)
        _inherit(group, group.parent, ("cpuset.cpus", "cpuset.mems"))
    return groups


def _create_v2(name: str) -> Path:
    # In v2 a cgroup with processes cannot delegate controllers, so the node gets a sibling with the same limits.
    own = MOUNT / _memberships()[""]
    group = (own if own == MOUNT else own.parent) / name
    for ancestor in reversed(group.parents):
        if ancestor.is_relative_to(MOUNT):
            _delegate_controllers(ancestor)
    group.mkdir(exist_ok=True)
    _inherit(group, own, V2_LIMITS)
    return group


def _delegate_controllers(group: Path) -> None:
    control = group / "cgroup.subtree_control"
    available = (group / "cgroup.controllers").read_text().split()
    if missing := set(V2_CONTROLLERS).intersection(available).difference(control.read_text().split()):
        control.write_text(" ".join(f"+{controller}" for controller in missing))


def _inherit(group: Path, source: Path, files: tuple[str, ...]) -> None:
    for file in files:
        if (source / file).exists() and (group / file).exists():
            (group / file).write_text((source / file).read_text())


def recorded(file: Path) -> list[Path]:
    return [Path(line) for line in file.read_text().splitlines()] if file.exists() else []


def join(groups: list[Path]) -> None:
    for group in groups:
        (group / "cgroup.procs").write_text("0")


def remove(groups: list[Path]) -> bool:
    """Removes the cgroups. Returns False while one of them still has a process."""
    try:
        for group in groups:
            for folder in sorted(group.glob("**/"), reverse=True):
                folder.rmdir()
    except OSError:
        return False
    return True


def remount_sys() -> None:
    """Mounts a /sys in the node that shows the node's network, and the node's cgroup as the root."""
    v2, v1_mounts = is_v2(), _v1_mounts()
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    if v2:
        run("mount", "-t", "cgroup2", "cgroup2", MOUNT)
        (MOUNT / "init").mkdir()
        join([MOUNT / "init"])
        _delegate_controllers(MOUNT)
        return
    run("mount", "-t", "tmpfs", "tmpfs", MOUNT)
    for hierarchy, mount in v1_mounts.items():
        mount.mkdir()
        run("mount", "-t", "cgroup", "-o", hierarchy.replace("name=", "none,name="), "cgroup", mount)
        for alias in set(mount.name.split(",")) - {mount.name}:
            (MOUNT / alias).symlink_to(mount.name)
