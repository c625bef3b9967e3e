"""The commands that let each team read its own secrets and the shared ones, and no others."""

import shlex
from collections.abc import Iterator

from podyard.secrets import layout
from podyard.secrets.errors import SecretUnusable
from podyard.settings import Settings
from podyard.settings.teams import TASK_SERVICE_ACCOUNT, Team


def script(settings: Settings) -> str:
    """A shell script that is safe to run again."""
    if not settings.secrets.vault.url:
        raise SecretUnusable("these values turn no store on: set `secrets.vault.url` or `secrets.google.project`")
    lines = ["#!/bin/sh", "set -eu"]
    if namespace := settings.secrets.vault.namespace:
        lines.append(f"export VAULT_NAMESPACE={shlex.quote(namespace)}")
    for team in settings.teams:
        lines += ["", f"# {team.name}", *_vault(settings, team)]
    return "\n".join(lines)


def _vault(settings: Settings, team: Team) -> Iterator[str]:
    vault = settings.secrets.vault
    role = layout.vault_role(settings.release, team.name)
    yield f"vault policy write {shlex.quote(role)} - <<'POLICY'"
    for kind in layout.KINDS:
        folder = layout.vault_api_path(vault, layout.vault_folder(vault, kind))
        # `+` stands for one part of a path, so it reaches into no team's folder.
        for names in (f"{team.name}/*", "+"):
            yield f'path "{folder}/{names}" {{ capabilities = ["read"] }}'
    yield "POLICY"
    if vault.auth == "token":
        return
    options = [f"token_policies={role}", "token_type=batch", "token_ttl=15m"]
    if vault.auth == "kubernetes":
        options += [
            f"bound_service_account_names={TASK_SERVICE_ACCOUNT}",
            f"bound_service_account_namespaces={settings.team_namespace(team.name)}",
            f"audience={layout.VAULT_AUDIENCE}",
        ]
    yield _command(f"vault write {shlex.quote(f'auth/{vault.auth_mount or vault.auth}/role/{role}')}", options)


def _command(head: str, arguments: list[str]) -> str:
    return " \\\n  ".join([head, *map(shlex.quote, arguments)])
