# For .github/workflows/ of your DAG repository. docs/delivery.md lists the variables and secrets that it needs.
name: Deliver DAGs

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: dags-${{ github.event_name }}

jobs:
  deliver:
    # A fork gets no secrets, and its code must not reach a cluster.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: ${{ github.event_name == 'pull_request' && 'test' || 'prod' }}
    defaults:
      run:
        shell: bash
    env:
      ENVIRONMENT: ${{ github.event_name == 'pull_request' && 'test' || 'prod' }}
      TAG: ${{ github.event_name == 'pull_request' && format('pr-{0}', github.event.number) || github.sha }}
      AIRFLOW_IMAGE: ${{ vars.AIRFLOW_IMAGE }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.BUILT_DAGS_REPOSITORY }}
          ssh-key: ${{ secrets.BUILT_DAGS_DEPLOY_KEY }}
          path: published

      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY_HOST }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}

      # In the cluster's own image, so that a DAG's imports are checked against what it will really have.
      - name: Make the podyard command
        run: |
          cat > "$RUNNER_TEMP/podyard" <<'SCRIPT'
          #!/bin/sh
          exec docker run --rm --user "$(id -u)" --volume "$PWD:/repo" --workdir /repo "$AIRFLOW_IMAGE" podyard "$@"
          SCRIPT
          chmod +x "$RUNNER_TEMP/podyard"
          echo "$RUNNER_TEMP" >> "$GITHUB_PATH"

      - name: Check
        run: podyard check --values "values/$ENVIRONMENT.yaml"

      - name: Build, and push the project images
        run: |
          options=(--env "$ENVIRONMENT" --tag "$TAG" --values "values/$ENVIRONMENT.yaml")
          podyard build "${options[@]}" > images.json
          jq --raw-output '.images[] | [.image, .context] | @tsv' images.json > images.tsv
          while IFS=$'\t' read -r image context; do
            docker buildx build --push --tag "$image" --build-arg "BASE_IMAGE=$AIRFLOW_IMAGE" \
              --metadata-file pushed.json "$context"
            options+=(--pin "$image@$(jq --raw-output '."containerimage.digest"' pushed.json)")
          done < images.tsv
          # Once more with the digests: the tag pr-N moves, and nodes keep the image that they have.
          podyard build "${options[@]}" --output published/build

      - name: Publish
        working-directory: published
        run: |
          git add --all --force build
          if ! git diff --cached --quiet; then
            git -c user.name=ci -c user.email=ci@example.invalid commit --message "Build $GITHUB_SHA as $TAG"
            git push
          fi
