import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Task } from "../../base/events.ts";
import { readIfPresent } from "../../base/files.ts";
import type { SshSettings } from "../../config/cluster.ts";
import type { Host } from "../../host/host.ts";
import { forgetKey, knownHostsFile, pinKey, pinnedKey } from "../../host/ssh/known-hosts.ts";
import { connector } from "./login.ts";
import { surveyCluster } from "./survey/index.ts";
import type { Survey } from "./survey/types.ts";

/** The first machine's name is not known until it has answered. No Node can have this one. */
const FIRST = "adopt/first";

export interface Visit {
  readonly survey: Survey;
  /** The host keys that were seen, as the state folder keeps them. */
  readonly knownHosts: string;
}

/** Surveys a cluster over SSH, and leaves nothing behind on this computer. */
export async function visit(host: string, ssh: SshSettings, directory: string, task: Task): Promise<Visit> {
  const scratch = await mkdtemp(join(tmpdir(), "bootkeel-adopt-"));
  const file = knownHostsFile(scratch);
  const hosts: Host[] = [];
  try {
    const open = connector(ssh, directory, file);
    const connect = (name: string, address: string, label?: string): Host => {
      const opened = open(name, address, label);
      hosts.push(opened);
      return opened;
    };
    const survey = await surveyCluster(connect(FIRST, host, host), connect, task);
    const [key, name] = [pinnedKey({ file, name: FIRST }), survey.nodes[0]?.node.metadata.name];
    if (key && name) pinKey({ file, name }, key);
    forgetKey({ file, name: FIRST });
    return { survey, knownHosts: (await readIfPresent(file)) ?? "" };
  } finally {
    await Promise.all(hosts.map((each) => each.close()));
    await rm(scratch, { recursive: true, force: true });
  }
}
