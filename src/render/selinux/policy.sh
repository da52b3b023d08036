# shellcheck shell=sh
# What the loaded SELinux policy allows. The kernel answers the same whether it enforces or not, and logs nothing.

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
