# shellcheck shell=sh
# Copies what kubeadm left on a machine, and makes its files Bootkeel's to replace. Nothing that runs is touched.
# It follows the install manifest's functions.
: "${copy?}" "${kubernetes?}" "${kubelet_folder?}" "${unit?}"

command -v iptables-save >/dev/null || { echo "kube-proxy's former rules cannot be removed without iptables; install it" >&2; exit 1; }

mkdir -p "$copy"
chmod 700 "$copy"
echo 1 >"$copy/version"

# Only once, since the unit is changed below.
if [ ! -d "$copy/units" ]; then
  rm -rf "$copy/units.new"
  mkdir "$copy/units.new"
  for path in "$unit" "$unit.d"; do [ ! -e "$path" ] || cp -a "$path" "$copy/units.new/"; done
  cat "$(systemctl show --value -p FragmentPath "${unit##*/}")" >"$copy/whole-unit"
  # The package may bring kubeadm's drop-in later, if it is not there now.
  echo 10-kubeadm.conf >"$copy/masked"
  for path in $(systemctl show --value -p DropInPaths "${unit##*/}"); do
    grep -q '^[[:space:]]*ExecStart[[:space:]]*=' "$path" || continue
    { echo; cat "$path"; } >>"$copy/whole-unit"
    echo "${path##*/}" >>"$copy/masked"
  done
  sync -f "$copy"
  mv -T "$copy/units.new" "$copy/units"
fi

# With its drop-ins folded in, the unit is one file that a restart can replace and put back like any other.
# A file in /etc hides the package's file of the same name, whatever version of the package comes later.
note tree "$unit.d"
note file "$unit"
cp "$copy/whole-unit" "$unit.new"
sync "$unit.new"
mv -fT "$unit.new" "$unit"
mkdir -p "$unit.d"
while read -r name; do
  rm -f "$unit.d/$name"
  echo "# This hides the kubelet package's drop-in, which would start the package's kubelet in place of Bootkeel's." >"$unit.d/$name"
done <"$copy/masked"
systemctl daemon-reload

rm -rf "$copy/files"
mkdir "$copy/files"
cp -a --parents "$kubelet_folder/pki" "$copy/files"
: >"$copy/sums"
for path; do
  [ -f "$path" ] || continue
  cp -pL --parents "$path" "$copy/files"
  sha256sum "$path" >>"$copy/sums"
  # Noted with no original, so that `destroy` brings back no key and no static pod.
  note file "$path"
  case $path in *.conf) note secret "$path" ;; esac
done
for path in "$kubernetes" "$kubelet_folder" /var/log/containers /var/log/pods; do note tree "$path"; done
sync -f "$copy"
