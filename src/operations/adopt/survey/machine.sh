# shellcheck shell=sh
# Reads a machine that kubeadm set up, and changes nothing. Each line is a kind and its fields, text in base64.

encoded() { base64 | tr -d '\n'; }

# What is missing, or too large to be configuration, gives no line.
show_file() {
  if [ ! -f "$1" ] || [ "$(wc -c <"$1")" -gt 1048576 ]; then return 0; fi
  echo "file $(printf %s "$1" | encoded) $(encoded <"$1") $(stat -L -c %a "$1")"
}

show_folder() { for file in "$1"/*; do show_file "$file"; done; }

# The kubelet reads its drop-ins from subfolders too.
show_drop_ins() { find "$1/" -name '*.conf' 2>/dev/null | while read -r file; do show_file "$file"; done; }

holds_any() { [ -n "$(find "$@" -mindepth 1 2>/dev/null | head -n 1)" ]; }

show_machine() {
  echo "hostname $(uname -n | encoded)"
  [ ! -e "${record?}" ] || echo "trait claimed"
  ! grep -rqs KUBE-MARK-MASQ /etc/cni/net.d || echo "trait cni-uses-proxy-chain"
  ! holds_any /usr/local/share/ca-certificates /etc/pki/ca-trust/source/anchors || echo "trait own-cas"
  ! holds_any "${flex_volumes?}" || echo "trait flex-volumes"
  pid=$(systemctl show -p MainPID --value kubelet.service 2>/dev/null) || pid=0
  if [ "${pid:-0}" != 0 ]; then
    echo "kubelet $(encoded <"/proc/$pid/cmdline")"
    echo "variables $(sed -z 's/=.*//' "/proc/$pid/environ" | encoded)"
  fi
  # The takeover replaces the unit and each drop-in that has a command. The other drop-ins stay in force.
  for part in $(systemctl show -p FragmentPath -p DropInPaths --value kubelet.service 2>/dev/null); do
    if grep -qs '^[[:space:]]*ExecStart[[:space:]]*=' "$part"; then
      sed -n 's/^[[:space:]]*\([A-Za-z]\{1,\}\)[[:space:]]*=.*/directive \1/p' "$part"
    else
      sed -n 's/^Environment=/ /p' "$part" | grep -oE '[ "][A-Za-z_0-9]+=' | sed 's/^./kept /; s/=$//'
    fi
  done
  show_folder "${manifests?}"
}
