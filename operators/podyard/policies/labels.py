from pathlib import PurePath

TEAM = "podyard/team"
PROJECT = "podyard/project"
ENVIRONMENT = "podyard/environment"
SIZE = "podyard/size"


def project_of(file_in_bundle: str | PurePath) -> str:
    """Empty for a DAG that lies in no project's folder."""
    parts = PurePath(file_in_bundle).parts
    return parts[1] if len(parts) > 2 else ""
