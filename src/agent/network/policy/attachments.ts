import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { ignoring } from "../../../base/errors.ts";
import { readIfPresent } from "../../../base/files.ts";
import { jsonObjectIn } from "../../../base/json.ts";
import { tryParseCidr } from "../../../net/cidr.ts";
import { POD_BRIDGE } from "../../../render/paths.ts";

/** A pod that is plugged into this node's bridge. */
export interface Attachment {
  readonly uid: string;
  readonly namespace: string;
  readonly name: string;
  /** The node's end of its link. Addresses are given out again, but these names are random. */
  readonly port: string;
  readonly addresses: readonly string[];
}

export interface AttachmentFolders {
  /** Where the container runtime keeps what the CNI plugins did for each pod. */
  readonly results: string;
  /** Has an entry for each of the bridge's ports. */
  readonly ports: string;
}

export const ATTACHMENT_FOLDERS: AttachmentFolders = {
  results: "/var/lib/cni/results",
  ports: `/sys/class/net/${POD_BRIDGE}/brif`,
};

/** What the container runtime keeps of each call to the CNI plugins. */
export interface CniRecord {
  readonly containerId: string;
  readonly ifName: string;
  /** The network's configuration, in base64. */
  readonly config: string;
  readonly cniArgs?: readonly (readonly [string, string])[];
  readonly capabilityArgs?: { readonly portMappings?: readonly { readonly HostIP?: string }[] };
  readonly result?: {
    readonly interfaces?: readonly { readonly name: string; readonly sandbox?: string }[];
    readonly ips?: readonly { readonly address: string }[];
  };
}

/** Those of the networks whose names start with `prefix`. One that is still being written is left out. */
export async function readCniRecords(folder: string, prefix = ""): Promise<CniRecord[]> {
  const names = (await namesIn(folder)).filter((name) => name.startsWith(prefix));
  const texts = await Promise.all(names.map((name) => readIfPresent(join(folder, name))));
  return texts.flatMap((text) => (jsonObjectIn(text ?? "") as CniRecord | undefined) ?? []);
}

/** The runtime knows a pod's addresses before its containers start, and the API only a second or so after. */
export async function readAttachments(folders: AttachmentFolders): Promise<Attachment[]> {
  const [records, ports] = await Promise.all([readCniRecords(folders.results, "bootkeel-"), namesIn(folders.ports)]);
  // Records outlive a power cut, and links do not.
  return records.flatMap((record) => attachmentOf(record, ports) ?? []);
}

function attachmentOf(record: CniRecord, ports: readonly string[]): Attachment | undefined {
  const { interfaces = [], ips = [] } = record.result ?? {};
  const port = interfaces.find(({ name, sandbox }) => !sandbox && ports.includes(name))?.name;
  const {
    K8S_POD_UID: uid,
    K8S_POD_NAMESPACE: namespace,
    K8S_POD_NAME: name,
  } = Object.fromEntries(record.cniArgs ?? []);
  if (!port || !uid || !namespace || !name) return undefined;
  return { uid, namespace, name, port, addresses: ips.flatMap(({ address }) => tryParseCidr(address)?.address ?? []) };
}

async function namesIn(folder: string): Promise<string[]> {
  return (await readdir(folder).catch(ignoring("ENOENT")))?.sort() ?? [];
}
