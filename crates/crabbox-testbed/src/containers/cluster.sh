# A cluster of one node, until stdin closes. It is the first process in process, mount and network namespaces of its
# own, so all of it ends with this script. It starts in a scratch folder that holds images.tar.
# shellcheck shell=sh
here=$PWD address=10.200.0.1

for folder in /run /var/lib /var/log; do
  mkdir -p "host$folder" && mount -n --bind "host$folder" "$folder"
done
# The kubelet would otherwise set these for the whole machine.
mount -n --bind /proc/sys /proc/sys && mount -n -o remount,bind,ro /proc/sys
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
  file=$(mktemp -p .) && echo "${setting#*=}" >"$file" && mount -n --bind "$file" "/proc/sys/${setting%=*}"
done
ip link set lo up
ip link add node type bridge && ip address add $address/24 dev node && ip link set node up
ip route add default dev node

mkdir cni
cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "ipMasq": false, "ipam": {"type": "host-local", "subnet": "10.201.0.0/16"}}]}
END
cat >containerd.toml <<END
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "$here/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
containerd.snapshotter = "native"
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$here/cni" }
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
maxOpenFiles: 20000
makeIPTablesUtilChains: false
failSwapOn: false
resolvConf: ""
volumePluginDir: $here/plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Ki}
localStorageCapacityIsolation: false
END
printf 'admin,admin,1,system:masters\nguest,guest,2\n' >tokens.csv
openssl ecparam -name prime256v1 -genkey -noout -out accounts.key

etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
containerd --config containerd.toml >containerd.log 2>&1 &
until etcdctl endpoint health; do sleep 0.1; done
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --token-auth-file tokens.csv \
  --authorization-mode RBAC --advertise-address $address --service-cluster-ip-range 10.202.0.0/24 \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
  --service-account-issuer https://cluster.invalid --endpoint-reconciler-type none \
  --kubelet-preferred-address-types InternalIP --disable-admission-plugins TaintNodesByCondition >api.log 2>&1 &
until ctr --namespace k8s.io images import --snapshotter native images.tar; do sleep 0.1; done

export KUBECONFIG="$here/kubeconfig"
(
  until kubectl get --raw /readyz; do sleep 0.3; done
  alone="--kubeconfig=$KUBECONFIG --leader-elect=false --secure-port=0"
  # shellcheck disable=SC2086
  kube-scheduler $alone >scheduler.log 2>&1 &
  # shellcheck disable=SC2086
  kube-controller-manager $alone --root-ca-file certificates/apiserver.crt \
    --controllers job,ttl-after-finished,garbagecollector,serviceaccount,root-ca-cert-publisher >controllers.log 2>&1 &
  kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --hostname-override node --node-ip $address \
    --node-labels disk=ssd,node.kubernetes.io/instance-type=testbed >kubelet.log 2>&1 &
  until kubectl wait --for condition=Ready node/node && kubectl get serviceaccount default; do sleep 0.3; done
  touch ready
) &
cat >/dev/null
