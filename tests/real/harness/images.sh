# Images are built with no registry, in a store under the private /var/lib.

# These spare buildah a runtime, mounts, and every file in /etc.
configure_buildah() {
  export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
  export CONTAINERS_CONF=$dir/images/containers.conf CONTAINERS_REGISTRIES_CONF=/dev/null
  mkdir -p "$dir/images" "$HOME/.config/containers"
  printf '%s\n' '[network]' "network_config_dir = \"$dir/images/cni\"" >"$CONTAINERS_CONF"
  echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$HOME/.config/containers/policy.json"
}

# image_of FOLDER NAME [INSTRUCTION...]
image_of() {
  printf '%s\n' 'FROM scratch' 'COPY . /' 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' "${@:3}" \
    >"$1.Dockerfile"
  buildah build --quiet --file "$1.Dockerfile" --tag "$2" "$1" >/dev/null
}

build_busybox() {
  local files=$dir/images/busybox applet
  configure_buildah
  install -D "$(unpacked busybox)" "$files/bin/busybox"
  for applet in sh sleep; do ln -s busybox "$files/bin/$applet"; done
  # As a container's first process, a shell ignores SIGTERM unless it traps it.
  image_of "$files" localhost/busybox:test 'CMD ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]'
  buildah push --quiet localhost/busybox:test "docker-archive:$files.tar:localhost/busybox:test"
}

# The libraries that the binary links stand in for the Dockerfile's base image.
release() {
  local files=$dir/images/base
  mkdir "$files"
  ldd "$1" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$files"
  image_of "$files" "localhost/$(awk '/^FROM / {base = $2} END {print base}' "$repository/deploy/Dockerfile")"
  "$repository/deploy/release" --binary "$1" localhost/tenon "$dir/release"
}
