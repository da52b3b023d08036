import { execFileSync } from "node:child_process";

/** Counters, random values, and a rate that the kernel lowers by itself. */
const MOVING =
  "^(fs.(dentry-|inode-|file-nr|aio-nr|quota)|kernel.(random|ns_last_pid|pty.nr|perf_event_max_sample)|net.netfilter.nf_conntrack_count)";

/** This computer's kernel settings, links, routes and firewall, which a sandbox must leave as they are. */
export function computerSettings(): string {
  const script = `sysctl -a | grep -Ev '${MOVING}'
    ip -brief link; ip route; ip -6 route | sed 's/expires.*//'; nft --stateless list ruleset; true`;
  return execFileSync("sh", ["-c", script], { encoding: "utf8", stdio: ["ignore", "pipe", "ignore"] });
}
