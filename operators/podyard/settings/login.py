from typing import Annotated

from pydantic import Field

from podyard.settings.base import Section

ADMIN = "Admin"

# The client's secret travels to this address, so only loopback may do without TLS.
_ISSUER = r"^(https://\S+|http://(localhost|127\.0\.0\.1)(:[0-9]+)?(/\S*)?)?$"
_Role = Annotated[str, Field(pattern=rf"^({ADMIN}|[a-z][a-z0-9_]*:(viewer|editor|operator))$")]


class Oidc(Section):
    issuer: str = Field(default="", pattern=_ISSUER)
    """Turns OIDC on, in place of the password form, such as `https://id.example.com/realms/staff`."""
    client_id: str = ""
    existing_secret: str = ""
    """A Secret in the release's namespace, with the key `client-secret`."""
    scopes: list[str] = Field(default_factory=lambda: ["profile", "email"])
    """Beside `openid`. Some providers send groups only with the scope `groups`."""
    groups_claim: str = "groups"
    groups: dict[str, list[_Role]] = Field(default_factory=dict)
    """Each group's roles: `Admin`, `<team>:viewer`, `<team>:editor` or `<team>:operator`."""
    team_groups: str = Field(default="", pattern=r"^$|\{team\}.*\{role\}|\{role\}.*\{team\}")
    """The group for each team's each role, such as `airflow-{team}-{role}`."""


class Login(Section):
    oidc: Oidc = Field(default_factory=Oidc)
    """Without it, people log in with a password."""
