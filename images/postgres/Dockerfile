# The chart's bundled database. Build from the repository's root; see docs/images.md.
ARG BASE_IMAGE=debian:trixie-slim

FROM ${BASE_IMAGE}
RUN groupadd --gid 999 postgres && useradd --uid 999 --gid 999 --home-dir /tmp postgres \
    && mkdir /etc/postgresql-common \
    && echo "create_main_cluster = false" >/etc/postgresql-common/createcluster.conf \
    && apt-get update && apt-get install -y --no-install-recommends libnss-wrapper postgresql-17 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt /etc/ssl/private/*
COPY images/postgres/start-postgres /usr/local/bin/
ENV PATH=/usr/lib/postgresql/17/bin:/usr/local/bin:/usr/bin HOME=/tmp LANG=C.UTF-8 \
    PGDATA=/var/lib/postgresql/data PGHOST=/tmp
USER 999
# PostgreSQL's fast shutdown; SIGTERM would wait for every client to leave.
STOPSIGNAL SIGINT
ENTRYPOINT ["start-postgres"]
