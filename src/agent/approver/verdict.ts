import { messageOf } from "../../base/errors.ts";
import type { CertificateSigningRequest } from "../../kube/types.ts";
import type { Inventory, InventoryEntry } from "../../render/inventory.ts";
import { type KubeletRequest, parseKubeletRequest } from "./request.ts";

export interface Verdict {
  readonly type: "Approved" | "Denied";
  readonly message: string;
}

const PURPOSE_BY_SIGNER = new Map([
  ["kubernetes.io/kubelet-serving", "server auth"],
  ["kubernetes.io/kube-apiserver-client-kubelet", "client auth"],
]);
const NODE_USER = "system:node:";
const NODE_GROUP = "system:nodes";
const MIN_RSA_BITS = 2048;

/** Undefined for what is settled, is for another signer, or comes from a machine that may yet be listed. */
export function judge({ spec, status }: CertificateSigningRequest, inventory: Inventory): Verdict | undefined {
  const purpose = PURPOSE_BY_SIGNER.get(spec.signerName);
  if (!purpose || status?.conditions?.length) return undefined;

  let request: KubeletRequest;
  try {
    request = parseKubeletRequest(Buffer.from(spec.request, "base64").toString("latin1"));
  } catch (error) {
    return { type: "Denied", message: `not a kubelet's request: ${messageOf(error)}` };
  }
  const fault = identityFault(spec, request) ?? usageFault(spec.usages ?? [], purpose) ?? keyFault(request);
  if (fault) return { type: "Denied", message: fault };

  const machine = inventory.machines.find(({ name }) => NODE_USER + name === spec.username);
  if (!machine) return undefined;
  const badNames = purpose === "server auth" ? servingFault(request, machine) : clientFault(request);
  if (badNames) return { type: "Denied", message: badNames };
  return { type: "Approved", message: `${machine.name} asked for itself, and the inventory agrees` };
}

function identityFault(spec: CertificateSigningRequest["spec"], request: KubeletRequest): string | undefined {
  const { username = "", groups = [] } = spec;
  if (!username.startsWith(NODE_USER) || !groups.includes(NODE_GROUP)) {
    return `the requester ${shown([username])} is not a node`;
  }
  if (!isOnly(request.commonNames, username)) {
    return `${shown([username])} asked for the name ${shown(request.commonNames)}`;
  }
  if (!isOnly(request.organizations, NODE_GROUP)) {
    return `the organization is ${shown(request.organizations)}, not just ${NODE_GROUP}`;
  }
  return undefined;
}

function usageFault(usages: readonly string[], purpose: string): string | undefined {
  const needed = usages.filter((usage) => usage !== "key encipherment");
  const right = needed.length === 2 && needed.includes("digital signature") && needed.includes(purpose);
  return right ? undefined : `the usages are ${shown(usages)}, not digital signature and ${purpose}`;
}

function keyFault({ publicKey }: KubeletRequest): string | undefined {
  const bits = publicKey.asymmetricKeyDetails?.modulusLength;
  return bits !== undefined && bits < MIN_RSA_BITS ? `an RSA key of ${bits} bits is too weak` : undefined;
}

function servingFault({ dnsNames, addresses }: KubeletRequest, machine: InventoryEntry): string | undefined {
  if (dnsNames.length + addresses.length === 0) return "a serving certificate needs a name or an address";
  const foreign = [
    ...dnsNames.filter((name) => name !== machine.name),
    ...addresses.filter((address) => !machine.addresses.includes(address)),
  ];
  if (foreign.length === 0) return undefined;
  return `the inventory does not give ${shown(foreign)} to ${machine.name}, which has ${machine.addresses.join(", ")}`;
}

function clientFault({ dnsNames, addresses }: KubeletRequest): string | undefined {
  return dnsNames.length + addresses.length > 0 ? "a client certificate takes no alternative names" : undefined;
}

function isOnly(values: readonly string[], wanted: string): boolean {
  return values.length === 1 && values[0] === wanted;
}

/** The requester chose this text, and it goes into a log. */
function shown(values: readonly string[]): string {
  return (values.map((value) => JSON.stringify(value)).join(", ") || "nothing").slice(0, 300);
}
