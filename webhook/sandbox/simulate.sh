#!/bin/sh
# The demo copies this beside its kubeconfig, so that it can reach no other cluster.
# It only leaves annotations. machines.py acts on them.
set -e
export KUBECONFIG="${0%/*}/admin.kubeconfig"

case "$1 $#" in
"add 3")
  kubectl create -f - <<END
apiVersion: v1
kind: Node
metadata:
  name: "$2"
  labels: {pool: "$3", kubernetes.io/hostname: "$2", kubernetes.io/os: linux}
END
  ;;
"fail 3" | "mend 3")
  case $3 in
  gpu | [[:upper:]]*) ;;
  *) kubectl get daemonsets,nrr --all-namespaces -o name | cut -d/ -f2 | grep -Fqx -- "$3" || {
    echo "There is no DaemonSet or rule named \"$3\". Run simulate alone for examples." >&2
    exit 2
  } ;;
  esac
  kubectl annotate node "$2" --overwrite "fault.demo/$3=$1"
  ;;
"reboot 2")
  kubectl annotate node "$2" --overwrite "demo/boot=$(date +%s.%N)"
  ;;
*)
  cat <<END
simulate add gpu-3 gpu              Add a node with the label pool=gpu.
simulate fail gpu-1 gpu-driver      Make this DaemonSet's pod crash there.
simulate fail gpu-1 validation      Make this rule's next tests there fail.
simulate fail gpu-1 gpu             Make one of its 8 GPUs unhealthy.
simulate fail gpu-1 KernelDeadlock  Report this condition as True.
simulate mend gpu-2 validation      Undo any of those four.
simulate reboot gpu-1               Reboot the node.
END
  [ $# = 0 ] || exit 2
  ;;
esac
