import { BootkeelError, messageOf } from "../../../base/errors.ts";
import { Secret } from "../../../base/secret.ts";
import { itemsOf } from "../../../config/settings/policy.ts";
import { EtcdClient } from "../../../etcd/client.ts";
import type { Host } from "../../../host/host.ts";
import { KubeClient } from "../../../kube/client.ts";
import { splitHostPort } from "../../../net/address.ts";
import { issueLeaf } from "../../../pki/issue.ts";
import type { Certificate } from "../../../pki/pki.ts";
import { PORTS } from "../../../render/ports.ts";
import { flagFile, flagOf, staticPodOf } from "../kubeadm/static-pods.ts";
import type { MachineSurvey } from "./types.ts";

export interface Reached {
  readonly host: Host;
  readonly machine: MachineSurvey;
}

const VISIT_MS = 60 * 60_000;

/** Logs in with a certificate that is only ever in memory, since admin.conf may be gone or have expired. */
export async function withApiServer<T>(
  { host, machine }: Reached,
  authority: Certificate,
  work: (client: KubeClient) => Promise<T>,
): Promise<T> {
  const pod = staticPodOf(machine, "apiServer");
  const { cert, key } = await issueLeaf(
    authority,
    { commonName: "bootkeel:adopt", organizations: ["system:masters"], usages: ["client"] },
    { now: new Date(), lifetimeMs: VISIT_MS, algorithm: "ecdsa" },
  );
  const bound = flagOf(pod, "bind-address") ?? "::";
  const address = ["0.0.0.0", "::"].includes(bound) ? "127.0.0.1" : bound;
  const dial = () => host.dial(address, Number(flagOf(pod, "secure-port") ?? PORTS.api));
  const client = new KubeClient({ dial, host: "kubernetes", ca: authority.cert, cert, key: key.reveal() });
  return work(client)
    .catch(unanswered(machine, "API server"))
    .finally(() => client.close());
}

/** Asks the machine's own member, as its API server does. Undefined where it has none. */
export async function withEtcdMember<T>(
  { host, machine }: Reached,
  work: (client: EtcdClient) => Promise<T>,
): Promise<T | undefined> {
  const [member, apiServer] = [staticPodOf(machine, "etcd"), staticPodOf(machine, "apiServer")];
  if (!member || !apiServer) return undefined;
  const [url = "127.0.0.1"] = itemsOf(flagOf(member, "advertise-client-urls") ?? "");
  const { host: address, port = PORTS.etcdClient } = splitHostPort(url.replace(/^\w+:\/\//, ""));
  const client = new EtcdClient({
    dial: () => host.dial(address, port),
    host: address,
    ca: flagFile(apiServer, "etcd-cafile") ?? "",
    cert: flagFile(apiServer, "etcd-certfile") ?? "",
    key: Secret.of(flagFile(apiServer, "etcd-keyfile") ?? ""),
  });
  return work(client)
    .catch(unanswered(machine, "etcd member"))
    .finally(() => client.close());
}

function unanswered({ label }: MachineSurvey, server: string): (error: unknown) => never {
  return (error) => {
    throw new BootkeelError("adopt.unhealthy", `its ${server} does not answer`, {
      where: label,
      evidence: [messageOf(error)],
      fix: "Only a working cluster can be taken over. `kubeadm certs check-expiration` and `crictl ps -a` there may say why.",
      cause: error,
    });
  };
}
