#!/bin/bash
# Usage: boot.sh NAME DISK KUBELET FLAG...
# The first process of a node. DISK holds what lasts through a power cut.
set -euo pipefail
[ $$ = 1 ] || { echo "boot.sh needs namespaces of its own. Run make test-nodes." >&2; exit 2; }
here=$(dirname "$0") name=$1 disk=$2
shift 2

echo "$name" > /proc/sys/kernel/hostname
mount -t tmpfs tmpfs /run
mount --bind "$disk/lib" /var/lib
mount --bind "$disk/log" /var/log

# The kubelet sets tunables that the whole machine shares, unless they already read as it wants.
pretend() {
  if [ -e "/proc/sys/$1" ]; then
    file=$(mktemp -p /run)
    echo "$2" > "$file"
    mount --bind "$file" "/proc/sys/$1"
  fi
}
mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
mount --bind -o ro /proc/sys/vm /proc/sys/vm
pretend kernel/keys/root_maxbytes 25000000
pretend kernel/keys/root_maxkeys 1000000
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend vm/overcommit_memory 1
pretend vm/panic_on_oom 0
pretend kernel/random/boot_id "$(< /proc/sys/kernel/random/uuid)"
mount --make-rshared /

printf '%s\n' '#!/bin/sh' 'exec /usr/bin/crun --cgroup-manager=disabled "$@"' > /run/crun
chmod +x /run/crun

containerd --config "$here/containerd.toml" &>> /var/log/containerd.log &
ctr --connect-timeout=120s version > /dev/null
"$@" --config "$here/kubelet.yaml" &
wait -n
