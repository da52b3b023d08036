import { action, usageError } from "../command.ts";
import { harmless } from "../display/style.ts";

export const logs = action({
  usage: "logs <component> [machine]",
  summary: "Show a component's log, even while the API is down",
  details:
    "The components are etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kube-proxy, coredns, balancer, " +
    "keepalived, kubelet, containerd, agent, operator and host. With no machine, each line starts with its machine's name.",
  options: {
    "--follow": "keep printing new lines, across restarts, until interrupted",
    "--lines <count>": "how many of the last lines to show (default: 100)",
  },
  examples: [
    ["bootkeel logs etcd", "Read every member's log"],
    ["bootkeel logs kubelet w1 --follow", "Follow one machine's kubelet"],
  ],
  async run(session, { follow, lines = "100" }, [component = "", machine]) {
    if (!/^\d{1,9}$/.test(lines)) throw usageError(`--lines is ${lines}, which is no count`, "Give a whole number.");
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/logs/index.ts")]);
    const onLine = (line: string, from: string): void => {
      const text = `${machine ? "" : `${from}  `}${harmless(line)}`;
      process.stdout.write(`${session.json ? JSON.stringify({ machine: from, line }) : text}\n`);
    };
    // Whoever reads the pipe, such as `head`, has had enough.
    const unread = new AbortController();
    process.stdout.once("error", () => unread.abort());
    const signal = AbortSignal.any([session.task.signal, unread.signal]);
    const options = { ...session.common, signal, machine, follow, lines: Number(lines), onLine };
    await operation.logs(loaded, component, options).catch((error: unknown) => {
      if (!unread.signal.aborted && !(follow && signal.aborted)) throw error;
    });
  },
});
