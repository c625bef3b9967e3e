import threading
from functools import cache

from cachetools import TTLCache, cached

from podyard.k8s import in_cluster

# Each task's pod has a token of its own, and a TLS handshake costs more than its review.
_kubernetes = cache(in_cluster.connect)


# With a condition, a task's first two requests share one review.
@cached(TTLCache(maxsize=10_000, ttl=60), condition=threading.Condition())
def account_of(token: str, audience: str) -> tuple[str, str]:
    """The namespace and name of the service account that Kubernetes gave this token to."""
    review = {"spec": {"token": token, "audiences": [audience]}}
    reply = _kubernetes().post("/apis/authentication.k8s.io/v1/tokenreviews", json=review)
    # Kubernetes refuses to review an empty token.
    status = reply.raise_for_status().json()["status"] if token else {}
    if status.get("authenticated") and audience in status.get("audiences", []):
        match status["user"]["username"].split(":"):
            case ["system", "serviceaccount", str(namespace), str(name)]:
                return namespace, name
    raise PermissionError(f"not a service account's token for the audience {audience}")
