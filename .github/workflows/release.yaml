# A tag such as v0.1.0 publishes the image, the chart and the binaries.
# The repository needs the variables REGISTRY (a host) and IMAGE (a path there), and the secrets REGISTRY_USER and
# REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REPOSITORY: ${{ vars.REGISTRY }}/${{ vars.IMAGE }}

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -qxF "appVersion: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
      - run: rustup update stable
      - run: cargo test --locked --workspace

  image:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Build, try and push the image
        run: |
          image="$REPOSITORY:${GITHUB_REF_NAME#v}-$ARCH"
          docker build -f deploy/Dockerfile --build-arg "TENON_COMMIT=${GITHUB_SHA::7}" -t "$image" .
          docker run --rm --read-only --tmpfs /tmp --workdir /tmp "$image" simulate
          docker push "$image"
          docker cp "$(docker create "$image"):/usr/local/bin/tenon" tenon
          tar -czf "tenon-linux-$ARCH.tar.gz" tenon LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: tenon-${{ matrix.arch }}
          path: tenon-linux-*.tar.gz

  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          pattern: tenon-*
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Join the images, and release the chart and manifests that name them
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          image="$REPOSITORY:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create -t "$image" "$image-amd64" "$image-arm64"
          sed -i "s|registry.example/tenon|$REPOSITORY|" deploy/chart/values.yaml deploy/manifests/*.yaml
          helm package deploy/chart --destination dist
          cp deploy/manifests/*.yaml dist
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/* SHA256SUMS
