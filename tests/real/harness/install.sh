# Debian's packages are only unpacked, since installing containerd would start it as a service of the machine.

install_tools() (
  local packages=(buildah busybox-static containerd containernetworking-plugins iproute2 runc) missing package program
  mkdir -p "${tools%/*}"
  exec {lock}>"$tools.lock"
  flock "$lock"
  [[ $(cat "$tools/installed" 2>/dev/null) != "${packages[*]}" ]] || return 0

  rm -rf "$tools"
  mkdir -p "$tools"/{bin,packages,root}
  cd "$tools/packages"
  apt-cache show "${packages[@]}" >/dev/null 2>&1 || die "apt knows not all of ${packages[*]}; run apt-get update"
  mapfile -t missing < <(apt-get install --simulate --no-install-recommends "${packages[@]}" | awk '/^Inst lib/ {print $2}')
  apt-get download -qq -o APT::Sandbox::User=root "${packages[@]}" "${missing[@]}"
  for package in *.deb; do dpkg-deb -x "$package" "$tools/root"; done
  cd "$tools"
  rm -r packages

  for program in buildah containerd containerd-shim-runc-v2 ctr ip runc; do
    cat >"bin/$program" <<SH
#!/bin/sh
LD_LIBRARY_PATH='$(find "$tools/root" -type d -name '*-linux-gnu' | paste -sd:)' exec '$(unpacked "$program")' "\$@"
SH
    chmod +x "bin/$program"
  done
  echo "${packages[*]}" >installed
)

unpacked() { find "$tools/root" -type f -path "*bin/$1" -print -quit; }
