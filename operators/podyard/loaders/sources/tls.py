"""TLS is always verified. A private CA is trusted beside the system's."""

import ssl

from podyard.loaders.errors import TerminalError


def tls_context(ca: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        if ca and "-----BEGIN" in ca:
            context.load_verify_locations(cadata=ca)
        elif ca:
            context.load_verify_locations(cafile=ca)
    except (OSError, TypeError) as error:
        raise TerminalError(f"`ca` must be PEM text or the path of a PEM file: {error}") from None
    return context


def untrusted(host: str, error: BaseException | None) -> TerminalError | None:
    """The error to raise, if a certificate is what caused this one."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    if not isinstance(error, ssl.SSLCertVerificationError):
        return None
    return TerminalError(
        f"the certificate of {host} is not trusted ({error.verify_message}): give a private CA as `ca`"
    )
