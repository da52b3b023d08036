# shellcheck shell=sh
# Lets $guest reach $port on $address through firewalld or ufw, and prints "opened" if it had to change something.
# The rules are never saved, so a reload or a reboot takes them away. They come after the machine's own, which may deny.
: "${address?}" "${guest?}" "${port?}"
family_of "$guest"

if uses_firewalld; then
  zone=$(firewalld_zone)
  rule="rule priority=32000 family=ipv${family?} source address=$guest port port=$port protocol=tcp accept"
  on_undo firewall firewall-cmd -q --zone="$zone" --remove-rich-rule="$rule"
  if said=$(firewall-cmd --zone="$zone" --add-rich-rule="$rule" --timeout=1h 2>&1); then
    case $said in *ALREADY_ENABLED*) ;; *) echo opened ;; esac
  fi
fi

# ufw itself saves every rule that it is given.
if uses_ufw; then
  set -- "ufw${family#4}-after-input" -s "$guest" -p tcp --dport "$port" -j ACCEPT
  on_undo firewall "${ip?}tables" -w -D "$@"
  "${ip}tables" -w -C "$@" || { "${ip}tables" -w -A "$@" && echo opened; }
fi
