import { BadInput } from "../../base/errors.ts";
import { isJsonObject, jsonObjectIn } from "../../base/json.ts";
import type { Secret } from "../../base/secret.ts";
import { basicAuthorization } from "./http.ts";

const DOCKER_HUB = ["docker.io", "index.docker.io", "registry-1.docker.io"];

export interface Challenge {
  /** In lower case. */
  readonly scheme: string;
  readonly parameters: ReadonlyMap<string, string>;
}

/** Reads a `WWW-Authenticate` header. */
export function parseChallenge(header: string): Challenge {
  const pairs = [...header.matchAll(/(\w+)=(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))/g)];
  return {
    scheme: header.trim().split(/\s/)[0]?.toLowerCase() ?? "",
    parameters: new Map(
      pairs.map(([, name = "", quoted, bare = ""]) => [name.toLowerCase(), quoted?.replace(/\\(.)/g, "$1") ?? bare]),
    ),
  };
}

/** The `Authorization` header that a Docker `config.json` holds for `host`. */
export function authorizationFor(host: string, pullSecret: Secret): string | undefined {
  const auths = jsonObjectIn(pullSecret.reveal())?.auths;
  if (!isJsonObject(auths)) {
    throw new BadInput("release.bad-pull-secret", "pullSecret is not a Docker config.json with an `auths` section", {
      fix: 'It should look like {"auths": {"registry.example.test": {"auth": "BASE64 OF user:password"}}}.',
    });
  }
  const names = DOCKER_HUB.includes(host) ? DOCKER_HUB : [host];
  const [, entry] = Object.entries(auths).find(([key]) => names.includes(key.replace(/^\w+:\/\/|\/.*/g, ""))) ?? [];
  if (!isJsonObject(entry)) return undefined;
  const { auth, username, password } = entry;
  if (typeof auth === "string" && auth) return `Basic ${auth.replace(/\s/g, "")}`;
  return typeof username === "string" && typeof password === "string"
    ? basicAuthorization(username, password)
    : undefined;
}
