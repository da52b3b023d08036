# shellcheck shell=sh
set -eu
program=$1

rm -f "${link?}"
[ -e "${selinuxfs?}/enforce" ] || exit 0
obstacle=$(selinux_obstacle)
if [ -n "$obstacle" ]; then
  echo "SELinux cannot confine pods on this machine: $obstacle" >&2
  # An earlier start, under another policy, may have labelled it.
  chcon -t bin_t "$program" || true
  exit 0
fi

# The shim, runc and the CNI plugins run in containerd's domain.
chcon "$(runtime_label)" "$program"
for folder in /var/lib/containerd "${link%/*}"; do
  [ -d "$folder" ] || mkdir -m 711 "$folder"
  # What is made in a folder takes its label, so only one that is new, or from before, needs the long walk.
  [ -z "$(restorecon -nv "$folder")" ] || restorecon -Rx "$folder"
done
ln -s "${drop_in?}" "$link"
