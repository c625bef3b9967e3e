"""The two programs that can build the Dockerfiles, behind one interface."""

import os
import shutil
import ssl
import sys
import tempfile
from pathlib import Path

from tools.stack.shell import TOOLS, StackError, locked, run, step
from tools.stack.tools import program

CACHE = TOOLS / "images"
BOOTSTRAPPED = "localhost/podyard-debian:trixie"


class Docker:
    def __call__(self, *words: object, **options) -> str:
        if not shutil.which("docker"):
            raise StackError("building images needs Docker, or root on Linux, where buildah does it")
        return run("docker", *words, **options)

    def has(self, image: str) -> bool:
        return bool(self("images", "--quiet", image).strip())

    def build(self, context: Path, dockerfile: str, image: str, secrets: dict[str, Path]) -> None:
        options = [f"--secret=id={name},src={file}" for name, file in (_host_ca() | secrets).items()]
        options += self._build_options()
        self("build", *options, "--file", context / dockerfile, "--tag", image, context, timeout=1800)

    def base(self) -> str | None:
        return os.environ.get("BASE_IMAGE")

    def _build_options(self) -> list[str]:
        return [f"--build-arg=BASE_IMAGE={self.base()}"] if self.base() else []

    def push(self, image: str, target: str) -> None:
        self("tag", image, target)
        self("push", target, timeout=1800)

    def save(self, image: str, archive: Path) -> None:
        self("save", "--output", archive, image)


class Buildah(Docker):
    """Needs no daemon and no registry, and keeps its layers in the project's own folder."""

    def __call__(self, *words: object, **options) -> str:
        storage = ["--root", CACHE / "storage", "--runroot", CACHE / "run"]
        return run(program("buildah"), *storage, *words, **options)

    def has(self, image: str) -> bool:
        return bool(self("images", "--quiet", image, check=False).strip())

    def _build_options(self) -> list[str]:
        return ["--layers", "--isolation=chroot", *super()._build_options()]

    def base(self) -> str:
        """BASE_IMAGE, or else the equal of debian:trixie-slim, made from Debian's packages."""
        if given := super().base():
            return given
        with locked(CACHE / "base.lock"):
            if not self.has(BOOTSTRAPPED):
                with step("Bootstrapping Debian"), tempfile.TemporaryDirectory() as folder:
                    self._bootstrap(Path(folder, "root.tar"))
        return BOOTSTRAPPED

    def _bootstrap(self, root: Path) -> None:
        slim = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")]
        slim += ["--dpkgopt=path-include=/usr/share/doc/*/copyright", "--dpkgopt=force-unsafe-io"]
        no_daemons = '--customize-hook=cd "$1"/usr/sbin && echo "exit 101" >policy-rc.d && chmod +x policy-rc.d'
        run(program("mmdebstrap"), "--variant=minbase", *slim, no_daemons, "trixie", root)
        container = self("from", "scratch").strip()
        self("add", container, root, "/")
        self("config", "--env=PATH=/usr/local/bin:/usr/bin:/usr/sbin", container)
        self("commit", "--rm", container, BOOTSTRAPPED)

    def push(self, image: str, target: str) -> None:
        plain_http = target.startswith(("localhost:", "127.0.0.1:"))  # Docker's rule too.
        self("push", f"--tls-verify={not plain_http}", image, f"docker://{target}", timeout=1800)

    def save(self, image: str, archive: Path) -> None:
        self("push", image, f"docker-archive:{archive}:{image}")


def default() -> Docker:
    name = os.environ.get("BUILDER") or ("buildah" if sys.platform == "linux" and not os.geteuid() else "docker")
    if name not in ("buildah", "docker"):
        raise StackError(f"BUILDER is {name!r}; it must be buildah or docker")
    return Buildah() if name == "buildah" else Docker()


def _host_ca() -> dict[str, Path]:
    """Behind a TLS proxy, a build must trust what the host trusts."""
    bundle = ssl.get_default_verify_paths().cafile
    return {"ca": Path(bundle)} if bundle else {}
