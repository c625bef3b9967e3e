# Publishes Podyard's wheel, images and chart for each tag such as v0.2.0. Copy it to .github/workflows/ of your copy
# of Podyard. docs/images.md lists the variables and secrets that it needs.
name: Publish Podyard

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-latest
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - name: Check that the tag names the package's version
        id: version
        run: |
          version=$(uv version --short)
          test "$GITHUB_REF_NAME" = "v$version"
          echo "version=$version" >> "$GITHUB_OUTPUT"
      - run: uv build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  images:
    needs: wheel
    runs-on: ubuntu-latest
    strategy:
      matrix:
        image: [airflow, loader, postgres]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY_HOST }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          file: images/${{ matrix.image }}/Dockerfile
          platforms: linux/amd64,linux/arm64
          sbom: true
          push: true
          tags: ${{ vars.REGISTRY }}/podyard-${{ matrix.image }}:${{ needs.wheel.outputs.version }}

  # This job runs last, so that no published chart or wheel refers to an image that is missing.
  chart-and-wheel:
    needs: [wheel, images]
    runs-on: ubuntu-latest
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      REGISTRY_HOST: ${{ vars.REGISTRY_HOST }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: astral-sh/setup-uv@v6
      - uses: azure/setup-helm@v4
      - name: Push the chart as an OCI artifact
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          uv tool run --from dist/podyard-*.whl podyard chart chart
          helm package chart
          printenv PASSWORD | helm registry login "$REGISTRY_HOST" --username "$USERNAME" --password-stdin
          helm push podyard-*.tgz "oci://$REGISTRY/charts"
      - name: Publish the wheel
        env:
          UV_PUBLISH_URL: ${{ vars.PACKAGE_INDEX_URL }}
          UV_PUBLISH_TOKEN: ${{ secrets.PACKAGE_INDEX_TOKEN }}
        run: uv publish dist/*
