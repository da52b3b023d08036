# shellcheck shell=sh
# Modules, sysctls, swap, cgroups and SELinux labels.

load_modules() {
  # A kernel without /proc/modules has everything built in.
  [ -e /proc/modules ] || return 0
  for module in ${modules?}; do
    [ -d "/sys/module/$module" ] || modprobe "$module" || fail "the kernel module $module cannot be loaded"
  done
}

write_setting() { printf '%s\n' "$2" >"$1"; }
setting_of() { echo "/proc/sys/$(printf %s "$1" | tr ./ /.)"; }
squeezed() { tr -s ' \t' '  '; }

set_setting() {
  [ -e "$1" ] || fail "this kernel has no setting $1"
  wanted=$(printf '%s\n' "$2" | squeezed)
  # Noted even if it is right already. The next boot would note the kernel's default, before Docker or the like has set it.
  [ ! -w "$1" ] || grep -qsF "'$1'" "${journal?}/sysctls" || on_undo sysctls write_setting "$1" "$(cat "$1")"
  [ "$(squeezed <"$1")" != "$wanted" ] || return 0
  write_setting "$1" "$2" || fail "$1 cannot be set to $2"
  [ "$(squeezed <"$1")" = "$wanted" ] || fail "$1 reads $(cat "$1") after being set to $2"
}

set_sysctls() {
  if grep -q '^net.ipv6.conf.all.forwarding = 1' "${sysctls_file?}"; then
    # A host that forwards ignores router advertisements, and would lose the default route that they gave it.
    for link in $(ip -6 route show default proto ra | sed -n 's/.* dev \([^ ]*\).*/\1/p'); do
      setting=/proc/sys/net/ipv6/conf/$link/accept_ra
      [ "$(cat "$setting")" != 1 ] || set_setting "$setting" 2
    done
  fi
  unset_former_sysctls
  while read -r key _ value; do set_setting "$(setting_of "$key")" "$value"; done <"$sysctls_file"
}

# One that has left the file gets its old value back.
unset_former_sysctls() {
  # shellcheck disable=SC2034 # For undo_unwanted.
  wanted_lines=$({ while read -r key _; do echo "'$(setting_of "$key")'"; done <"$sysctls_file"; echo "/accept_ra'"; } |
    grep -sF -f - "$journal/sysctls") || true
  undo_unwanted sysctls write_setting >/dev/null
}

# What pods cannot do without. `sysctl --system` or a network manager may turn it off at any time.
forwarding_sysctls() { grep -E '^net[.](ipv4[.]ip_forward|ipv6[.]conf[.]all[.]forwarding|bridge[.]bridge-nf-call-[a-z0-9]*) = 1$' "$sysctls_file"; }

keep_forwarding() {
  for key in $(forwarding_sysctls | cut -d ' ' -f 1); do set_setting "$(setting_of "$key")" 1; done
}

missing_forwarding() {
  for key in $(forwarding_sysctls | cut -d ' ' -f 1); do
    ! grep -qsx 0 "$(setting_of "$key")" || echo "$key has been turned off"
  done
}

# Masking the units holds across reboots for fstab entries and zram alike, and leaves fstab as it is.
set_swap() {
  [ "${swap?}" = off ] || { undo swap; return 0; }
  [ "$(wc -l </proc/swaps)" -gt 1 ] || return 0
  on_undo swap swapon -a
  for unit in $(systemctl list-units --type=swap --state=active --plain --no-legend | cut -d' ' -f1); do
    [ ! -e "${units?}/$unit" ] || continue
    on_undo swap systemctl unmask -- "$unit"
    systemctl -q mask -- "$unit"
  done
  swapoff -a || fail "swap cannot be turned off; free some memory, or set swap: keep"
}

# On cgroup v1, systemd takes up the devices controller only after a node's first pods have started, and moves their
# sandboxes out of their cgroups as it does. containerd then takes those pods for dead when it restarts.
delegate_devices() {
  [ -d /sys/fs/cgroup/devices ] || return 0
  runtime_file /run/systemd/system/cri-containerd-.scope.d/bootkeel.conf '[Scope]' 'Delegate=devices' || return 0
  systemctl daemon-reload
}

label_for_selinux() {
  if [ -n "${shares_kernel?}" ] || ! has selinuxenabled || ! selinuxenabled; then return 0; fi
  if has restorecon; then restorecon -iR "${kubernetes?}" /etc/bootkeel /etc/containerd /etc/cni; fi
  # Where /opt leads to /var/opt, a policy may give var_t, which systemd does not run. Later programs inherit the type.
  chcon -R -t bin_t /opt/bootkeel/ || fail "the programs in /opt/bootkeel cannot be labelled for SELinux"
}
