import { createPrivateKey, X509Certificate } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { DAY, opensslVerify } from "../../test/harness/trust.ts";
import { createAuthority, issueLeaf } from "./issue.ts";

const options = { now: new Date(), lifetimeMs: 30 * DAY, algorithm: "ecdsa" } as const;
const client = { commonName: "someone", usages: ["client"] } as const;
const ca = await createAuthority("test-ca", { ...options, lifetimeMs: 90 * DAY });

test.each(["ecdsa", "rsa"] as const)(
  "an %s leaf passes OpenSSL's strict checks, for its usage only",
  async (algorithm) => {
    const signer = await createAuthority("test-ca", { ...options, algorithm });
    const leaf = await issueLeaf(signer, client, { ...options, algorithm });
    expect(opensslVerify(leaf.cert, signer.cert, "-purpose", "sslclient")).toBe("OK");
    expect(opensslVerify(leaf.cert, signer.cert, "-purpose", "sslserver")).toMatch(/certificate purpose/);
    const parsed = new X509Certificate(leaf.cert);
    expect(parsed.ca).toBe(false);
    expect(parsed.publicKey.asymmetricKeyType).toBe(algorithm === "rsa" ? "rsa" : "ec");
    expect(parsed.checkPrivateKey(createPrivateKey(leaf.key.reveal()))).toBe(true);
  },
);

test("a machine whose clock is minutes behind accepts a fresh certificate", async () => {
  const leaf = await issueLeaf(ca, client, options);
  const behind = Math.floor(options.now.getTime() / 1000) - 600;
  expect(opensslVerify(leaf.cert, ca.cert, "-attime", String(behind))).toBe("OK");
});

test("two CAs of one name can share a bundle, and neither vouches for the other's leaves", async () => {
  const twin = await createAuthority("test-ca", options);
  for (const signer of [ca, twin]) {
    expect(opensslVerify((await issueLeaf(signer, client, options)).cert, ca.cert + twin.cert)).toBe("OK");
  }
  expect(opensslVerify((await issueLeaf(twin, client, options)).cert, ca.cert)).toMatch(/unable to get local issuer/);
});

test("a leaf never outlives its CA, and an expired CA issues nothing", async () => {
  const leaf = await issueLeaf(ca, client, { ...options, lifetimeMs: 365 * DAY });
  expect(new Date(new X509Certificate(leaf.cert).validTo).toISOString()).toBe(ca.notAfter);
  const later = new Date(Date.now() + 91 * DAY);
  await expect(issueLeaf(ca, client, { ...options, now: later })).rejects.toMatchObject({ code: "pki.ca-expired" });
});

test("dates on both sides of 2050 are read back as written", async () => {
  const now = new Date("2049-12-31T12:00:00Z");
  const parsed = new X509Certificate((await createAuthority("late", { ...options, now, lifetimeMs: DAY })).cert);
  expect([parsed.validFrom, parsed.validTo]).toEqual(["Dec 31 11:00:00 2049 GMT", "Jan  1 12:00:00 2050 GMT"]);
});

test("any text stays one name or one group, and any number of names is served", async () => {
  const text = fc.oneof(fc.constant('a,O=system:masters+"'), fc.string({ unit: "grapheme", minLength: 1 }));
  const addresses = fc.array(fc.oneof(fc.ipV4(), fc.ipV6(), fc.constant("::ffff:10.0.0.1")), { maxLength: 40 });
  await fc.assert(
    fc.asyncProperty(text, text, addresses, fc.domain(), async (commonName, group, ips, domain) => {
      const request = { commonName, organizations: [group], names: [...ips, domain], usages: ["server"] } as const;
      const parsed = new X509Certificate((await issueLeaf(ca, request, options)).cert);
      expect({ ...parsed.toLegacyObject().subject }).toEqual({ CN: commonName, O: group });
      expect(parsed.verify(new X509Certificate(ca.cert).publicKey)).toBe(true);
      expect(parsed.checkHost(domain)).toBe(domain);
      for (const ip of ips) expect(parsed.checkIP(ip)).toBe(ip);
    }),
    { seed: 1, numRuns: 100 },
  );
});
