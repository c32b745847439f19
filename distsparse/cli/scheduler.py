"""Connecting to `--scheduler`, with Dask's own TLS settings and errors that name their remedy."""

import dask
from distributed import Client, Security

from distsparse.errors import InputError

_TLS_SETTINGS = (
    "distributed.comm.tls.ca-file, .client.cert and .client.key in Dask's configuration, or "
    "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ..__CLIENT__CERT and ..__CLIENT__KEY"
)


def connect(address: str) -> Client:
    if "://" not in address and Security().require_encryption:
        address = f"tls://{address}"
    encrypted = address.startswith("tls://")
    # A site's loader supplies certificates that the configuration does not show.
    if not dask.config.get("distributed.client.security-loader", None):
        _require_tls_settings(address, encrypted)
    try:
        return Client(address)
    except OSError as error:
        doubt = "accept these certificates" if encrypted else "need tls://"
        cause = error.__cause__ or error
        reason = getattr(cause.__context__, "real_error", None) or cause
        raise OSError(
            f"cannot connect to a Dask scheduler at {address} ({str(reason) or 'no answer'}). "
            f"Is it running there, and does it {doubt}?"
        ) from error


def _require_tls_settings(address: str, encrypted: bool) -> None:
    security = Security()
    if security.require_encryption and address.startswith("tcp://"):
        raise InputError(f"Dask's settings require encryption: use tls:// in place of {address}")
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise InputError(
            f"Dask's TLS certificates cannot be loaded ({error}): check {_TLS_SETTINGS}"
        ) from error
    if encrypted and context is None:
        raise InputError(f"{address} needs certificates: set {_TLS_SETTINGS}")
