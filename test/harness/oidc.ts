import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { createAuthority, issueLeaf } from "../../src/pki/issue.ts";

export interface OidcProvider {
  readonly port: number;
  readonly url: string;
  readonly ca: string;
  /** Its own certificate, which is good for `address` and for `api.example.test`. */
  readonly cert: string;
  readonly key: string;
  token(claims: object): string;
  close(): void;
}

/** As much of an OpenID Connect provider as an API server needs. It listens on loopback and calls itself `address`. */
export async function startOidcProvider(address: string): Promise<OidcProvider> {
  const terms = { now: new Date(), lifetimeMs: 86_400_000, algorithm: "ecdsa" } as const;
  const ca = await createAuthority("provider", terms);
  const pair = await issueLeaf(
    ca,
    { commonName: "provider", names: [address, "api.example.test"], usages: ["server"] },
    terms,
  );
  const tls = { cert: pair.cert, key: pair.key.reveal() };
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const server = createServer(tls, (request, response) => {
    const discovery = { issuer: url, jwks_uri: `${url}/keys` };
    const body = request.url === "/keys" ? { keys: [publicKey.export({ format: "jwk" })] } : discovery;
    response.setHeader("content-type", "application/json").end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const url = `https://${address}:${port}`;
  const token = (claims: object): string => {
    const parts = [{ alg: "RS256" }, { iss: url, exp: Math.floor(Date.now() / 1000) + 3600, ...claims }];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    return `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
  };
  return { port, url, ca: ca.cert, ...tls, token, close: () => server.close() };
}
