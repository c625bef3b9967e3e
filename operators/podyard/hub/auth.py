"""Who is calling: Kubernetes vouches for the token's namespace, and the namespace names the team."""

import threading
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import httpx
from cachetools import TTLCache, cached
from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from podyard import kube, settings

AUDIENCE = "podyard-hub"

_kubernetes = cache(kube.connect)


@dataclass(frozen=True)
class Identity:
    team: str | None
    """None for the control plane, which may act for every team."""

    def require(self, team: str) -> None:
        if self.team not in (None, team):
            raise HTTPException(403, f"team {self.team} may not act for team {team}")


@cached(TTLCache(maxsize=10_000, ttl=60), lock=threading.Lock())
def _namespace_of(token: str) -> str:
    review = {"spec": {"token": token, "audiences": [AUDIENCE]}}
    try:
        reply = _kubernetes().post("/apis/authentication.k8s.io/v1/tokenreviews", json=review).raise_for_status()
    except httpx.HTTPError as error:
        raise HTTPException(503, f"Kubernetes could not review the token: {error}") from error
    status = reply.json()["status"]
    if status.get("authenticated") and AUDIENCE in status.get("audiences", []):
        match status["user"]["username"].split(":"):
            case ["system", "serviceaccount", str(namespace), _]:
                return namespace
    raise HTTPException(401, f"not a service account's token for the audience {AUDIENCE}")


def identify(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Identity:
    install, namespace = settings.current(), _namespace_of(bearer.credentials)
    team = install.team_in(namespace)
    if team is None and namespace != install.namespace:
        raise HTTPException(403, f"namespace {namespace} is no part of this install")
    return Identity(team)


Caller = Annotated[Identity, Depends(identify)]
