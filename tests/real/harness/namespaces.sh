# What keeps the control plane and each node away from the machine. Each has a folder, called its home.

namespaces=(--net --mount --pid --uts --ipc --cgroup)
# containerd, the kubelet, CNI and buildah all write to fixed paths under these.
private=(run var/lib var/log var/tmp var/cache)

# spawn HOME VERB ARGUMENT...: run VERB as the first process of new namespaces, in a new cgroup.
# The cgroup is a child of the caller's, so whatever limits the caller still holds.
spawn() {
  local home=$1 names path
  while IFS=: read -r _ names path; do
    names=${names#name=}
    path=/sys/fs/cgroup/${names:-unified}${path%/}
    [[ -d $path ]] || continue
    mkdir "$path/tenon-test-$$"
    echo "$path/tenon-test-$$" >>"$home/cgroups"
    # A new cpuset is empty, and takes no process until it is filled.
    if [[ $names == cpuset ]]; then
      cat "$path/cpuset.cpus" >"$path/tenon-test-$$/cpuset.cpus"
      cat "$path/cpuset.mems" >"$path/tenon-test-$$/cpuset.mems"
    fi
  done </proc/self/cgroup
  (
    while read -r path; do echo "$BASHPID" >"$path/cgroup.procs"; done <"$home/cgroups"
    exec unshare "${namespaces[@]}" --fork --kill-child --mount-proc "$self" "${@:2}"
  ) </dev/null &
  echo $! >"$home/pid"
}

# Ids get reused, so the recorded one counts only while that process is in the cgroup that was made for it.
alive() { [[ -s $1/pid ]] && grep -qsxFf "$1/pid" "$(head -n 1 "$1/cgroups")/cgroup.procs"; }

# The end of `unshare` kills the first process of its PID namespace, and that all the others. With them go the mounts
# and the links.
stop() {
  local path
  if alive "$1"; then kill -KILL "$(<"$1/pid")"; fi
  if [[ -e $1/cgroups ]]; then
    while read -r path; do
      if [[ -d $path ]]; then await "$path to empty" find "$path" -depth -type d -delete; fi
    done <"$1/cgroups"
  fi
  rm -f "$1"/{pid,cgroups}
}

# seal HOME HOSTNAME: in new namespaces, hide or freeze whatever would still reach the machine.
seal() {
  local path names
  (($$ == 1)) || die "not in a namespace of its own"
  hostname "$2"
  for path in "${private[@]}"; do
    mkdir -p "$1/root/$path"
    mount --no-mtab --bind "$1/root/$path" "/$path"
  done
  echo "$dir" >/run/cluster
  mount --no-mtab -t sysfs -o ro sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  # Mounted anew in a cgroup namespace, each hierarchy shows only the part that spawn made.
  while IFS=: read -r _ names _; do
    path=/sys/fs/cgroup/${names#name=}
    [[ -n $names ]] || path+=unified
    mkdir "$path"
    case $names in
      '') mount -t cgroup2 cgroup2 "$path" ;;
      name=*) mount -t cgroup -o "none,$names" cgroup "$path" ;;
      *) mount -t cgroup -o "$names" cgroup "$path" ;;
    esac
  done </proc/self/cgroup
  # Only the sysctls of this network namespace stay writable.
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  ip link set lo up
  echo 1 >/proc/sys/net/ipv4/ip_forward
}
