# shellcheck shell=sh
# Takes Bootkeel off a machine whose components run as kubeadm set them up again. No pod of the cluster's is touched.
: "${copy?}" "${ledger?}" "${home?}" "${originals?}" "${unit?}" "${kubelet_folder?}" "${prepare_host?}"
: "${reservation?}" "${own_units?}" "${own_trees?}"
set -eu
cd /
[ -d "$copy" ] || exit 0
all() { sed -n "s/^$1 //p" "$ledger"; }

# put FROM TO: the kubelet ignores names that start with a dot, so it never reads half a manifest.
put() {
  cp -a --remove-destination "$1" "${2%/*}/.bootkeel-back"
  mv -fT "${2%/*}/.bootkeel-back" "$2"
}

for name in $own_units; do systemctl -q disable --now "$name" 2>/dev/null || true; done
if [ -e "$prepare_host" ]; then sh "$prepare_host" undo; fi

all file | while IFS= read -r path; do
  if [ -e "$copy/files$path" ]; then put "$copy/files$path" "$path"
  elif [ -e "$originals$path" ] || [ -L "$originals$path" ]; then put "$originals$path" "$path"
  else rm -f "$path"
  fi
done

rm -f "$unit" "$reservation"
while read -r name; do rm -f "$unit.d/$name"; done <"$copy/masked"
rmdir "$unit.d" 2>/dev/null || true
find "$copy/units" -mindepth 1 -maxdepth 1 -exec cp -an {} "${unit%/*}/" ';'
systemctl daemon-reload
systemctl -q reenable "${unit##*/}"

# A certificate that Bootkeel's CA signed means nothing to kubeadm's API servers.
serving=$kubelet_folder/pki/kubelet-server-current.pem
rm -f "$serving"
if [ -L "$copy/files$serving" ]; then
  put "$copy/files$serving" "$serving"
  systemctl restart "${unit##*/}"
fi

# shellcheck disable=SC2086 # They are lists.
systemctl reset-failed $own_units 2>/dev/null || true

for tree in $own_trees; do rm -rf --one-file-system "$tree"; done
all dir | tac | while IFS= read -r path; do rmdir "$path" 2>/dev/null || true; done
# In one move, so that the machine is never Bootkeel's without its copy of kubeadm's files.
rm -rf "$home.gone"
mv -T "$home" "$home.gone"
rm -rf --one-file-system "$home.gone"
