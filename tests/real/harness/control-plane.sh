# The control plane, with the Node authorizer and NodeRestriction as on EKS.

# certificate PATH SUBJECT ADDRESS. rustls refuses a CA certificate used as a leaf, so each is signed by the CA.
certificate() {
  openssl ecparam -name prime256v1 -genkey -noout -out "$1.key"
  openssl req -new -key "$1.key" -subj "$2" |
    openssl x509 -req -days 30 -set_serial "$RANDOM$RANDOM" -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -out "$1.crt" \
      -extfile <(printf '%s\n' "subjectAltName=IP:$3" extendedKeyUsage=serverAuth,clientAuth) 2>/dev/null
  cat >"$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://$api", certificate-authority: "$dir/ca.crt"}}]
users: [{name: test, user: {client-certificate: "$1.crt", client-key: "$1.key"}}]
YAML
}

start_control_plane() {
  ip link add lan type bridge
  # Left to itself, a bridge changes its address as nodes come and go, and the others lose it for a while.
  ip link set lan address 02:00:00:00:00:01
  ip address add "$lan.1/24" dev lan
  ip address add "$api/32" dev lan
  ip link set lan up
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30 -subj /CN=test-ca \
    -keyout "$dir/ca.key" -out "$dir/ca.crt" 2>/dev/null
  certificate "$dir/admin" /O=system:masters/CN=admin "$api"

  # The state is disposable, so no fsync. The API server has no endpoints to reconcile, and finds kubelets by address,
  # as there is no DNS.
  etcd --data-dir=/var/lib/etcd --unsafe-no-fsync &>"$dir/etcd.log" &
  kube-apiserver --bind-address="$api" --secure-port=443 --advertise-address="$lan.1" --endpoint-reconciler-type=none \
    --service-cluster-ip-range="${api%.1}.0/16" --etcd-servers=http://127.0.0.1:2379 \
    --tls-cert-file="$dir/admin.crt" --tls-private-key-file="$dir/admin.key" --client-ca-file="$dir/ca.crt" \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --allow-privileged \
    --kubelet-client-certificate="$dir/admin.crt" --kubelet-client-key="$dir/admin.key" \
    --kubelet-preferred-address-types=InternalIP --service-account-issuer="https://$api" \
    --service-account-key-file="$dir/admin.key" --service-account-signing-key-file="$dir/admin.key" \
    --audit-policy-file="${self%/*}/audit-policy.yaml" --audit-log-path="$dir/audit.log" \
    &>"$dir/kube-apiserver.log" &
  await kube-apiserver kubectl get --raw /readyz
  local client=(--kubeconfig="$dir/admin.kubeconfig" --leader-elect=false --secure-port=0)
  kube-controller-manager "${client[@]}" --service-account-private-key-file="$dir/admin.key" \
    --root-ca-file="$dir/ca.crt" --flex-volume-plugin-dir=/run/flex &>"$dir/kube-controller-manager.log" &
  kube-scheduler "${client[@]}" &>"$dir/kube-scheduler.log" &
}
