"""Where data comes from. Each source is one module, imported only when a load uses it."""

from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.items import Source
from podyard.loaders.sources.spec import SourceSpec


def open_source(spec: SourceSpec, options: ReadOptions) -> Source:
    """`options` lets a source that pages find the rows in a reply just as the load will."""
    match spec.kind:
        case "file" if spec.path.lower().startswith(("s3://", "gs://")):
            from podyard.loaders.sources.bucket import Bucket

            return Bucket(spec)
        case "file":
            from podyard.loaders.sources.local import LocalFiles

            return LocalFiles(spec)
        case "smb":
            from podyard.loaders.sources.smb import Share

            return Share(spec)
        case "imap":
            from podyard.loaders.sources.imap import Mailbox

            return Mailbox(spec)
        case "http":
            from podyard.loaders.sources.download import Download

            return Download(spec, options)
        case "rest":
            from podyard.loaders.sources.rest import Api

            return Api(spec, options)
