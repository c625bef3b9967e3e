# Runs `podyard load`, and holds no Airflow. Build from the repository's root; see docs/images.md.
ARG BASE_IMAGE=debian:trixie-slim

# The first three stages are the same in the Airflow and loader images, so they are built once.
FROM ${BASE_IMAGE} AS python
# Debian compiles the standard library as it installs it. Arrow reads time zones from tzdata, older names too.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3 tzdata tzdata-legacy \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt \
    && python3 -m venv --without-pip /opt/venv \
    && useradd --uid 50000 --gid 0 --home-dir /tmp podyard
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/usr/sbin HOME=/tmp USER=podyard LANG=C.UTF-8 PYTHONUNBUFFERED=1

FROM python AS tools
COPY images/with-secrets /tools/
RUN --mount=type=secret,id=ca apt-get update && apt-get install -y --no-install-recommends python3-pip \
    && /tools/with-secrets pip install --target /tools uv==0.14.0 "hatchling>=1.27,<2"

FROM tools AS code
WORKDIR /src
COPY pyproject.toml uv.lock ./
COPY charts charts
COPY images images
COPY operators operators
RUN touch README.md && PYTHONPATH=/tools python -m hatchling build --target wheel \
    && /tools/with-secrets /tools/bin/uv pip install --python /opt/venv --no-deps dist/*.whl

# A stage of its own, so that only a changed dependency rebuilds the large layer.
FROM tools AS locked
COPY pyproject.toml uv.lock ./
RUN /tools/bin/uv export --quiet --frozen --no-default-groups --no-emit-project --no-annotate --no-header \
    --extra loaders --output-file /locked.txt

FROM python
COPY --from=locked /locked.txt /opt/podyard/
RUN --mount=type=bind,from=locked,source=/tools,target=/tools --mount=type=secret,id=ca \
    /tools/with-secrets /tools/bin/uv pip install --python /opt/venv --require-hashes -r /opt/podyard/locked.txt
COPY images/with-ca /usr/local/bin/
USER 50000
WORKDIR /tmp
ENTRYPOINT ["with-ca", "podyard"]
COPY --from=code /opt/venv /opt/venv
