#!/bin/bash
# Usage: seal.sh CACHE COMMAND...
# Runs a command as on a machine of its own. The root is read-only but for the cache, and scratch
# files are in memory. So however this process ends, the kernel takes away all that the run made.
set -euo pipefail
[ $$ = 1 ] || { echo "seal.sh needs namespaces of its own. Run make test-nodes." >&2; exit 2; }

mount --bind "$1" "$1"
shift
mount -o remount,bind,ro /
for folder in /run /var/lib /var/tmp; do
  mount -t tmpfs -o mode=755 tmpfs $folder
done
# containerd looks for the unified hierarchy of a hybrid machine, and would then try to join it.
if mountpoint -q /sys/fs/cgroup/unified; then
  umount /sys/fs/cgroup/unified
fi
findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET | while read -r hierarchy; do
  mount -o remount,bind,ro "$hierarchy"
done

ip link set lo up
export TMPDIR=/var/tmp HYPOTHESIS_STORAGE_DIRECTORY=/var/tmp/hypothesis READINESS_SEALED=1
# No exec: the first process has to reap what a power cut orphans.
"$@" || exit
