import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { isGeneration } from "../../boot/join/first-stage.ts";
import { Refusal } from "../../boot/join/http.ts";
import { type Caller, jsonBody } from "../../boot/join/routes.ts";
import { checkedRequest } from "../../boot/join/signing-request.ts";
import type { KubeClient } from "../../kube/client.ts";
import { unlessRefused } from "../../kube/error.ts";
import type { CertificateSigningRequest, ConfigMap } from "../../kube/types.ts";
import { canonicalAddress } from "../../net/address.ts";
import { keyDigest, shown } from "../../pki/request.ts";
import type { Member } from "../../render/inventory.ts";
import { INVENTORY_PATH, MEMBERS_KEY } from "../../render/join/names.ts";
import { type Applicant, admit, departedNodes, memberName, type Nodes } from "../approver/admission.ts";
import { REQUESTS } from "../approver/approver.ts";
import { membersText, type Roster, rosterOf } from "../approver/members.ts";
import type { Log } from "../log.ts";

const CERTIFICATE_LOOKS = 50;
const LOOK_EVERY_MS = 200;

/** The answer to `POST /join`. */
export interface Joined extends Pick<Member, "name" | "addresses" | "podRanges"> {
  /** Its kubelet's, as PEM. */
  readonly certificate: string;
}

export interface Pools {
  join(caller: Caller, body: string): Promise<Joined>;
  deleteDeparted(): Promise<void>;
}

/** Every controller admits instances. The ConfigMap's version decides between two that do so at once. */
export function poolsOf(client: KubeClient, nodes: () => Nodes, log: Log): Pools {
  const inTurn = pLimit(1);

  async function read(): Promise<{ roster: Roster; resourceVersion?: string }> {
    const configMap = await client.get<ConfigMap>(INVENTORY_PATH);
    const roster = rosterOf(configMap);
    if (!roster) throw new Refusal(503, "the cluster has no inventory yet");
    return { roster, resourceVersion: configMap?.metadata.resourceVersion };
  }

  async function enrol(applicant: Applicant): Promise<Member> {
    for (;;) {
      const { roster, resourceVersion } = await read();
      const { member, members } = admit(roster, nodes(), applicant, new Date());
      if (!members) return member;
      const patch = { metadata: { resourceVersion }, data: { [MEMBERS_KEY]: membersText(members) } };
      if (!(await unlessRefused([409], client.mergePatch(INVENTORY_PATH, patch)))) continue;
      log.info(`admitted ${member.name} at ${member.addresses.join(", ")} with ${member.podRanges.join(", ")}`);
      return member;
    }
  }

  return {
    async join(caller, body) {
      const { applicant, pem } = applicationOf(caller, body);
      const { name, addresses, podRanges } = await inTurn(enrol, applicant);
      return { name, addresses, podRanges, certificate: await certificateFor(client, name, pem) };
    },
    async deleteDeparted() {
      // The Nodes first: the roster that is read after them holds every instance that was admitted before them.
      const seen = [...nodes().values()];
      for (const [{ metadata }, reason] of departedNodes((await read()).roster, seen, new Date())) {
        const body = { preconditions: { resourceVersion: metadata.resourceVersion } };
        const deletion = client.request("DELETE", `/api/v1/nodes/${metadata.name}`, { body });
        if (await unlessRefused([404, 409], deletion)) log.info(`deleted the Node ${metadata.name}: ${reason}`);
      }
    },
  };
}

function applicationOf({ claims, peer }: Caller, body: string): { applicant: Applicant; pem: string } {
  if (claims.kind !== "pool") throw new Refusal(403, "only a pool's token joins a pool");
  const { request: pem, addresses, generation } = jsonBody(body);
  const isLabel = generation === undefined || (typeof generation === "string" && isGeneration(generation));
  if (typeof pem !== "string" || !Array.isArray(addresses) || !isLabel) {
    throw new Refusal(400, "the body needs a request and a list of addresses");
  }
  const request = checkedRequest(pem);
  const key = keyDigest(request.publicKey);
  const asked = [...request.organizations, ...request.commonNames, ...request.dnsNames, ...request.addresses];
  const own = `system:node:${memberName(claims.name, key)}`;
  if (asked.length !== 2 || request.organizations[0] !== "system:nodes" || request.commonNames[0] !== own) {
    throw new Refusal(403, `it asked for ${shown(asked)}, and may have only ${own} in system:nodes`);
  }
  const canonical = addresses.flatMap((address) => canonicalAddress(String(address)) ?? []);
  return { applicant: { pool: claims.name, key, peer, addresses: canonical, generation }, pem };
}

/** The approver judges the request and the controller manager signs it, so this role needs no CA's key. */
async function certificateFor(client: KubeClient, member: string, pem: string): Promise<string> {
  const name = `join-${member}`;
  const spec = {
    request: btoa(pem),
    signerName: "kubernetes.io/kube-apiserver-client-kubelet",
    usages: ["digital signature", "client auth"],
  };
  const body = { apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest", metadata: { name }, spec };
  await unlessRefused([409], client.request("POST", REQUESTS, { body }));
  for (let look = 0; look < CERTIFICATE_LOOKS; look++) {
    const { status } = await client.request<CertificateSigningRequest>("GET", `${REQUESTS}/${name}`);
    if (status?.certificate) return atob(status.certificate);
    const denial = status?.conditions?.find(({ type }) => type !== "Approved");
    if (denial) throw new Refusal(403, `the request ${name} was turned down: ${denial.message}`);
    await sleep(LOOK_EVERY_MS);
  }
  throw new Refusal(503, `the request ${name} has not been signed yet`);
}
