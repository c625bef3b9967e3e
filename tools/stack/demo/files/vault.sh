#!/bin/sh
# A development server: unsealed, in memory, with a root token that the demo chose.
VAULT_DEV_ROOT_TOKEN_ID=$(cat /passwords/vault) && export VAULT_DEV_ROOT_TOKEN_ID
set -- /opt/programs/vault server -dev -dev-listen-address=0.0.0.0:8200 -dev-no-store-token
[ ! -e /opt/programs/qemu ] || set -- env GOGC=600 GOMAXPROCS=1 /opt/programs/qemu -cpu Nehalem -L /opt/programs "$@"
exec "$@" >/dev/null
