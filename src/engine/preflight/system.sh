# shellcheck shell=sh
# What a machine that is new to the cluster is asked besides. It reads, and changes nothing.
: "${tools?}" "${libraries?}" "${modules?}" "${etcd_data?}" "${etcd_mount?}" "${existing_containerd?}" "${peer?}"
: "${ledger?}" "${kubernetes?}" "${kubelet?}" "${units?}" "${loopback?}"

say clock; date +%s
say system; uname -srm
# shellcheck source=/dev/null
(say os; . /etc/os-release; echo "$ID $ID_LIKE"; echo "$PRETTY_NAME")
say systemd; [ -d /run/systemd/system ] && echo yes
say missing-tools; for tool in $tools; do command -v "$tool" >/dev/null || echo "$tool"; done
say glibc; getconf GNU_LIBC_VERSION
say missing-libraries
known=$(ldconfig -p) && for library in $libraries; do
  case $known in *"$library "*) ;; *) echo "$library" ;; esac
done
say missing-modules
[ -e /proc/modules ] && for module in $modules; do
  [ -d "/sys/module/$module" ] || modprobe -qn "$module" || echo "$module"
done
say memory; grep MemTotal /proc/meminfo
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then say cgroup-two; cat /sys/fs/cgroup/cgroup.controllers
else say cgroup-one; echo /sys/fs/cgroup/*; fi
say inotify-instances; cat /proc/sys/fs/inotify/max_user_instances
say disks
for wanted in /opt/bootkeel /var/lib/containerd ${etcd_data:+"$etcd_data"}; do
  path=$wanted
  until [ -e "$path/" ]; do path=${path%/*}; done
  echo "$(stat -f -c '%a %S' "$path/") $(findmnt -no OPTIONS -T "$path/" | tail -n 1) $wanted"
done
say etcd-unmounted; [ -z "$etcd_mount" ] || mountpoint -q "$etcd_mount" || echo yes
say listeners; ss -Hlntup
say connections; ss -Hnt state established
say routes; ip -4 route show; ip -6 route show
say way-to-peer; [ -z "$peer" ] || ip -o route get "$peer"

say remains
# The ledger lists what Bootkeel's own Ignition config wrote. Only credentials among that are a cluster's.
harmless() { grep -qxF "file $1" "$ledger" && ! grep -qxF "secret $1" "$ledger"; }
for folder in "$kubernetes" "$kubelet" ${etcd_data:+"$etcd_data"}; do
  [ -d "$folder" ] && find "$folder/" -name lost+found -prune -o -type f ! -name '.kubelet-keep' -print |
    while IFS= read -r file; do harmless "$file" || { echo "$file"; break; }; done
done
say cni; ls /etc/cni/net.d
runs() { [ -L "/run/systemd/units/invocation:$1.service" ]; }
say active
for unit in containerd kubelet k3s k3s-agent rke2-server rke2-agent k0scontroller k0sworker; do runs "$unit" && echo "$unit"; done
say fapolicyd
runs fapolicyd && ! grep -qE '^permissive *= *1' /etc/fapolicyd/fapolicyd.conf &&
  ! grep -rqE '^allow.*dir=/opt/(bootkeel/?)?( |$)' /etc/fapolicyd && echo refuses
if grep -qs 1 "${selinuxfs?}/enforce"; then
  say selinux; selinux_obstacle
  say selinux-execmem
  agent=$(service_domain system_u:object_r:bin_t:s0) && ! policy_allows "$agent" "$agent" process execmem && echo denied
fi

# The program and configuration that run may not be the default ones, as on Flatcar.
pid=$(systemctl show --value -p MainPID containerd.service)
program=$(readlink -e "/proc/$pid/exe") || program=$(command -v containerd)
config=$(tr '\0' '\n' <"/proc/$pid/cmdline" | sed -nE 's/^--?(c|config)=//p; /^--?(c|config)$/{n;p;}')
say containerd
harmless "$units/containerd.service" || [ "$(readlink "$units/containerd.service")" = /dev/null ] ||
  [ -z "$program" ] || { echo "$program"; "$program" --version; }
if [ -n "$existing_containerd" ]; then
  say containerd-file; echo "$config"
  say containerd-config
  "$program" ${config:+--config "$config"} config dump |
    grep -E '^ *(disabled_plugins|SystemdCgroup|bin_dirs?|conf_dir|sandbox(_image)?) ='
  say cni-plugins; ls -d /usr/lib/cni/bridge /usr/libexec/cni/bridge
fi

resolver=$(usable_resolver)
say loopback-resolvers; [ -n "$resolver" ] || grep -E "$loopback" /etc/resolv.conf
say resolvers; grep '^[[:space:]]*nameserver' "${resolver:-/etc/resolv.conf}"
true
