# shellcheck shell=sh
# What the loaded SELinux policy can do for pods. The kernel answers the same whether it enforces or not, and logs nothing.

selinuxfs=/sys/fs/selinux

# ask_policy FILE SOURCE TARGET CLASS: the answer comes on the descriptor that took the question.
ask_policy() {
  class=$(cat "$selinuxfs/class/$4/index") &&
    { printf '%s %s %s' "$2" "$3" "$class" >&3 && tr -d '\0' <&3; } 3<>"$selinuxfs/$1"
} 2>/dev/null

# policy_allows SOURCE TARGET CLASS PERMISSION. It fails too for a type that the policy lacks.
policy_allows() {
  vectors=$(ask_policy access "$1" "$2" "$3") && bit=$(cat "$selinuxfs/class/$3/perms/$4") &&
    [ $((0x${vectors%% *} >> (bit - 1) & 1)) -eq 1 ]
}

# The domain in which systemd runs a program that has this label.
service_domain() { ask_policy create "$(init_domain)" "$1" process; }
init_domain() { tr -d '\0' </proc/1/attr/current; }

# Each policy has its own name for this type.
runtime_label() { matchpathcon -n /usr/bin/containerd; }

# Prints one word for what keeps the policy from confining pods, or nothing.
selinux_obstacle() {
  { command -v matchpathcon && command -v restorecon; } >/dev/null || { echo tools; return; }
  runtime=$(service_domain "$(runtime_label)") || true
  pod=system_u:system_r:container_t:s0:c0,c1
  system_pod=system_u:system_r:spc_t:s0:c0,c1
  host_folder=system_u:object_r:var_lib_t:s0
  if ! policy_allows "$runtime" "$pod" process transition || ! policy_allows "$runtime" "$system_pod" process transition; then
    echo types
  elif ! policy_allows "$runtime" "$host_folder" dir relabelfrom || ! policy_allows "$runtime" "$host_folder" dir mounton ||
    ! policy_allows "$system_pod" "$host_folder" file write || ! policy_allows "$pod" "$pod" capability setuid; then
    echo rules
  elif { findmnt -no OPTIONS -T /opt/bootkeel/ || findmnt -no OPTIONS -T /opt/; } | grep -qw nosuid &&
    ! policy_allows "$(init_domain)" "$runtime" process2 nosuid_transition; then
    echo nosuid
  fi
}
