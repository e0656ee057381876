# A node is a kubelet and a containerd in namespaces of their own, within those of the control plane.

ctr() { command ctr --address "$dir/nodes/$1/containerd.sock" --namespace k8s.io "${@:2}"; }

add() {
  local home=$dir/nodes/$1 number=2
  mkdir "$home"
  # mkdir is atomic, so nodes can be added at the same time.
  until mkdir "/run/node$number" 2>/dev/null; do ((++number < 255)) || die "out of addresses"; done
  certificate "$home/node" "/O=system:nodes/CN=system:node:$1" "$lan.$number"
  spawn "$home" _node "$1" "$number" "${@:2}" &>"$home/init.log"
  await "$1 to start" test -e "$home/sealed"
  ip link add "node$number" master lan up type veth peer name eth0 netns "$(<"$home/pid")"
  ip route add "10.244.$number.0/24" via "$lan.$number"
  await "the containerd of $1" test -S "$home/containerd.sock"
  ctr "$1" images import "$dir/images/busybox.tar" >/dev/null
  touch "$home/loaded"
}

remove() { stop "$dir/nodes/$1"; }

# _node NAME NUMBER [FLAG...]
_node() {
  local home=$dir/nodes/$1 setting
  seal "$home" "$1"
  # A kubelet sets these machine-wide unless it finds them set, so it is shown files that say they are.
  # (The KubeletInUserNamespace gate forgives a read-only /proc/sys only in a user namespace.)
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"/run/${setting//[\/=]/-}"
    mount --bind "/run/${setting//[\/=]/-}" "/proc/sys/${setting%=*}"
  done
  # Volumes must pass from the kubelet to containers. The mounts were made private first, so none pass to the machine.
  mount --make-rshared /
  touch "$home/sealed"
  await "the link" ip address add "$lan.$2/24" dev eth0
  ip link set eth0 up
  ip route add default via "$lan.1"

  mkdir "$home/cni"
  cat >"$home/cni/pods.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": "10.244.$2.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  cat >"$home/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"] # it would make /opt/containerd
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:test"
restrict_oom_score_adj = true # no pod is to outrank the machine's other processes when memory runs out
disable_apparmor = true       # it would load a profile machine-wide
cni = { bin_dir = "$tools/root/usr/lib/cni", conf_dir = "$home/cni" }
TOML
  cat >"$home/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$home/containerd.sock
authentication: {x509: {clientCAFile: "$dir/ca.crt"}}
tlsCertFile: $home/node.crt
tlsPrivateKeyFile: $home/node.key
volumePluginDir: /run/flex
resolvConf: "" # the machine's resolver is out of reach
failSwapOn: false
failCgroupV1: false
makeIPTablesUtilChains: false # pods are routed, so nothing needs iptables
# Ask for no more than this process already has.
oomScoreAdj: $(</proc/self/oom_score_adj)
maxOpenFiles: $(ulimit -Hn)
# The disk and the memory are the machine's, so their pressure is not the kubelet's to relieve.
evictionHard: {memory.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}
imageGCHighThresholdPercent: 100
YAML
  containerd --config "$home/containerd.toml" --address "$home/containerd.sock" &>"$home/containerd.log" &
  await "the images" test -e "$home/loaded"
  kubelet --config "$home/kubelet.yaml" --kubeconfig "$home/node.kubeconfig" --node-ip "$lan.$2" "${@:3}" \
    &>"$home/kubelet.log" &
  wait
}
