"""Gives the node its images and persistent volumes."""

import hashlib
import json
import tempfile
import uuid
from pathlib import Path

from tools.stack.builders import CACHE, QuietBuilder
from tools.stack.embedded import lifecycle
from tools.stack.embedded.config import HOME, NODE, PAUSE_IMAGE
from tools.stack.shell import locked, run, step

DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
SPARE_VOLUMES = 24
LAYERS = HOME / "layers.json"


def ctr(*words: object) -> str:
    return run(*lifecycle.enter(), "ctr", "--namespace", "k8s.io", *words)


def import_pause_image(builder: QuietBuilder) -> None:
    """Builds the pause image from the base image, whose layers are on the node anyway, and imports it."""
    with locked(CACHE / "pause.lock"):
        if not builder.has(PAUSE_IMAGE):
            container = builder.run("from", builder.base_image).strip()
            builder.run("config", "--entrypoint", '["sleep", "infinity"]', container)
            builder.run("commit", "--rm", container, PAUSE_IMAGE)
    import_image(builder, PAUSE_IMAGE)


def import_image(builder: QuietBuilder, image: str) -> None:
    """Copy only the layers that the node lacks: after a change of code, a megabyte instead of a gigabyte."""
    with locked(HOME / "import.lock"):
        if image in ctr("images", "list", "--quiet").split():
            return
        with step(f"Importing {image}"), tempfile.TemporaryDirectory(dir=HOME) as folder:
            layers = json.loads(LAYERS.read_text()) if LAYERS.exists() else {}
            layers |= _write_layout(builder, image, layout := Path(folder, "layout"), layers)
            run("tar", "-cf", archive := Path(folder, "image.tar"), "-C", layout, "oci-layout", "index.json", "blobs")
            ctr("images", "import", archive)
            LAYERS.write_text(json.dumps(layers))


def _write_layout(builder: QuietBuilder, image: str, layout: Path, known: dict[str, dict]) -> dict[str, dict]:
    """Write an OCI layout without the known layers. Both dicts give a layer's descriptor by its diff id."""

    def blob(digest: str) -> Path:
        return layout / "blobs" / digest.replace(":", "/")

    (layout / "blobs/sha256").mkdir(parents=True)
    for diff_id in known:
        blob(diff_id).touch()  # buildah skips a layer whose file exists.
    builder.run("push", "--compression-format=gzip", "--compression-level=0", image, f"oci:{layout}")
    for diff_id in known:
        blob(diff_id).unlink()

    index = json.loads((layout / "index.json").read_text())
    entry = index["manifests"][0]
    manifest = json.loads(blob(entry["digest"]).read_text())
    diff_ids = json.loads(blob(manifest["config"]["digest"]).read_text())["rootfs"]["diff_ids"]
    layers = dict(zip(diff_ids, manifest["layers"], strict=True)) | known
    text = json.dumps(manifest | {"layers": [layers[diff_id] for diff_id in diff_ids]}).encode()
    digest = f"sha256:{hashlib.sha256(text).hexdigest()}"
    blob(digest).write_bytes(text)
    entry |= {"digest": digest, "size": len(text), "annotations": {"io.containerd.image.name": image}}
    (layout / "index.json").write_text(json.dumps(index))
    return layers


def missing_volumes(core) -> list[dict]:
    """There is no provisioner, so keep some local volumes ready for claims of the default class."""
    spare = sum(not volume.spec.claim_ref for volume in core.list_persistent_volume().items)
    if spare >= SPARE_VOLUMES // 2:
        return []
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "local", "annotations": {DEFAULT_CLASS: "true"}},
        "provisioner": "kubernetes.io/no-provisioner",
    }
    return [storage_class, *(_new_volume() for _ in range(SPARE_VOLUMES - spare))]


def _new_volume() -> dict:
    folder = HOME / "volumes" / f"local-{uuid.uuid4().hex[:8]}"
    folder.mkdir()
    this_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
    spec = {
        "storageClassName": "local",
        "capacity": {"storage": "100Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(folder)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [this_node]}]}},
    }
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": folder.name}, "spec": spec}


def node_is_ready(core) -> bool:
    return any(
        condition.type == "Ready" and condition.status == "True" and not node.spec.taints
        for node in core.list_node().items
        for condition in node.status.conditions or []
    )
