import type { LeafRequest } from "./credentials.ts";
import { BACKDATE_MS } from "./issue.ts";
import type { Certificate, Leaf } from "./pki.ts";
import { isLost } from "./recover.ts";

/** Order and repeats mean nothing in a request, so they must not cause a new certificate. */
export function canonicalRequest(request: Omit<LeafRequest, "id">): Leaf["request"] {
  const sorted = <T>(values: readonly T[] = []): T[] => [...new Set(values)].sort();
  return {
    ca: request.ca,
    commonName: request.commonName,
    organizations: sorted(request.organizations),
    names: sorted(request.names),
    usages: sorted(request.usages),
  };
}

interface DesiredLeaf extends Pick<Leaf, "request" | "algorithm" | "lifetimeMs"> {
  readonly signer: Certificate;
  readonly now: Date;
}

/** Why `leaf` no longer does, if it does not. */
export function reasonToIssue(leaf: Leaf, desired: DesiredLeaf): string | undefined {
  const { request, signer, algorithm, lifetimeMs, now } = desired;
  if (leaf.signer !== signer.key.digest) return `moves to the new ${request.ca} CA`;
  if (leaf.request.commonName !== request.commonName) return `now names ${request.commonName}`;
  const difference = listDifference(leaf.request, request);
  if (difference) return difference;
  // What can wait does so until the CA has been rotated.
  if (isLost(signer.key)) return undefined;
  if (leaf.algorithm !== algorithm) return `changes to an ${algorithm.toUpperCase()} key`;
  if (leaf.lifetimeMs !== lifetimeMs) return "takes the new certificate lifetime";
  const [issued, end] = [Date.parse(leaf.issued), Date.parse(leaf.notAfter)];
  const day = leaf.notAfter.slice(0, 10);
  if (now.getTime() < issued - BACKDATE_MS) return "is not valid yet";
  if (now.getTime() >= end) return `expired on ${day}`;
  // A leaf that ends with its CA would gain nothing, and be issued again on every run.
  if (end >= Date.parse(signer.notAfter)) return undefined;
  return end - now.getTime() <= leaf.lifetimeMs / 2 ? `expires on ${day}` : undefined;
}

function listDifference(had: Leaf["request"], desired: Leaf["request"]): string | undefined {
  const traits = ({ names, organizations, usages }: Leaf["request"]): string[] => [
    ...names,
    ...organizations.map((organization) => `the group ${organization}`),
    ...usages.map((usage) => `${usage} use`),
  ];
  const phrase = (verb: string, these: string[], notThose: string[]): string[] => {
    const only = these.filter((trait) => !notThose.includes(trait));
    return only.length > 0 ? [`${verb} ${only.join(", ")}`] : [];
  };
  const [before, after] = [traits(had), traits(desired)];
  return [...phrase("gains", after, before), ...phrase("loses", before, after)].join(" and ") || undefined;
}
