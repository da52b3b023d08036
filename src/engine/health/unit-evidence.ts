import { quote } from "../../base/shell.ts";
import { FATAL_LINE } from "./log-lines.ts";

/** Defines `diagnose`, which prints a unit's exits and last log lines since `$stamp`. `$pid` is set if the unit is up. */
export function diagnoseUnit(unit: string): string {
  return `diagnose() {
  if systemctl is-failed --quiet ${unit}; then echo 'exits 3'; else echo "exits $(systemctl show --value -p NRestarts ${unit})"; fi
  journalctl --sync 2> /dev/null
  backwards=$(journalctl -u ${unit} --since "@$(stat -c %Y "$stamp")" -o cat --no-pager | tac | sed '/^Stopping /q')
  # A run that is not yet up has not said why the one before it ended.
  ended=$([ -n "$pid" ] || printf '%s\\n' "$backwards" | sed -n '/^${unit}: Main process exited/,$p')
  said=$(printf '%s\\n' "\${ended:-$backwards}" | tac | grep -av -e '^${unit}: ' -e '^St[a-z]* ${unit}')
  { printf '%s\\n' "$said" | grep -a -m 2 -E ${quote(FATAL_LINE)} || printf '%s\\n' "$said" | tail -n 6; } | sed 's/^/log /'
}`;
}
