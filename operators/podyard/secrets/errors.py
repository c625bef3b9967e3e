"""Why a look-up gave no value. No message holds a secret."""


class SecretError(Exception):
    verdict = "failed"


class SecretAbsent(SecretError, LookupError):
    """Every source answered, and none has it. The only case in which a default is safe."""

    verdict = "absent"


class SecretDenied(SecretError):
    verdict = "denied"


class StoreNotAsked(SecretError):
    """The process has no identity for a store that may have the secret."""

    verdict = "unavailable"


class SecretUnusable(SecretError):
    """The name, the stored value or the store's settings are wrong."""

    verdict = "unusable"


class TransientError(SecretError):
    """Worth another try."""


class StoreSealed(TransientError):
    verdict = "sealed"


class StoreUnreachable(TransientError):
    verdict = "unreachable"


class StoreRateLimited(TransientError):
    verdict = "rate-limited"


class SecretLeak(SecretError):
    """A secret was about to be stored where others can read it."""
