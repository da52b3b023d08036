import { X509Certificate } from "node:crypto";
import type { JsonObject } from "../../base/json.ts";
import { CA_NAMES } from "../../config/cluster.ts";
import type { Context } from "../context.ts";

/** No component reports when Bootkeel's certificates end, so each `apply` writes the dates into rules. */
export function expiryGroup({ credentials, machines, controllers }: Context): JsonObject {
  // A machine's other certificates are issued with these.
  const leaves = [
    "installer",
    ...machines.map(({ name }) => `agent/${name}`),
    ...controllers.map(({ name }) => `apiserver/${name}`),
  ].map((id) => credentials.leaf(id).cert);
  const rules = [
    ...recorded(leaves, { certificate: "A machine's certificate", command: "apply" }),
    ...CA_NAMES.flatMap((name) =>
      recorded([credentials.authority(name).signer.cert], {
        certificate: `The ${name} CA`,
        command: `rotate ca ${name}`,
      }),
    ),
  ];
  return { name: "certificate-dates", rules };
}

/** The dates of the one that ends first. In a plan, a certificate that is still to be made has none. */
function recorded(certificates: readonly string[], labels: JsonObject): JsonObject[] {
  const [first] = certificates
    .filter((text) => text.includes("-----BEGIN"))
    .map((text) => new X509Certificate(text))
    .map(({ validFrom, validTo }) => ({ start: Date.parse(validFrom) / 1000, end: Date.parse(validTo) / 1000 }))
    .sort((a, b) => a.end - b.end);
  if (!first) return [];
  return [
    { record: "bootkeel_certificate_expiry_timestamp_seconds", expr: `vector(${first.end})`, labels },
    { record: "bootkeel_certificate_lifetime_seconds", expr: `vector(${first.end - first.start})`, labels },
  ];
}
