import { durationMs } from "../../base/duration.ts";
import { BadInput, BootkeelError, messageOf } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { Secret } from "../../base/secret.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { controllersOf } from "../../config/machine.ts";
import type { Duration } from "../../config/scalars.ts";
import type { Authority } from "../../pki/credentials.ts";
import { issueLeaf } from "../../pki/issue.ts";
import { YEAR_MS } from "../../pki/lifetimes.ts";
import { credentialsOf } from "../../pki/pki.ts";
import { CLIENT_SIGNER } from "../../render/components/controller-manager.ts";
import { kubeconfigFor } from "../../render/kubeconfig.ts";
import { PATHS } from "../../render/paths.ts";
import { pkiOf, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { readClusterFiles } from "../state/machine-files.ts";
import { serversOf } from "./admin.ts";

const MASTERS = "system:masters";
const LONG_MS = 7 * 86_400_000;

export interface UserKubeconfigOptions extends CommonOptions {
  readonly user: string;
  readonly groups?: readonly string[];
  /** Defaults to 8h. */
  readonly ttl?: Duration;
}

/** A short-lived kubeconfig, which can do only what RBAC grants its user and groups. Nothing is recorded. */
export async function userKubeconfig(loaded: LoadedCluster, options: UserKubeconfigOptions): Promise<JsonObject> {
  const { user, groups = [], ttl = "8h" } = options;
  if (groups.includes(MASTERS)) {
    throw new BadInput("kubeconfig.privileged-group", `${MASTERS} is above RBAC, and cannot be taken away`, {
      fix: "Bind a group of your own to cluster-admin. In an emergency, use `bootkeel kubeconfig --break-glass`.",
    });
  }
  if ([user, ...groups].some((name) => name.trim() === "")) {
    throw new BadInput("kubeconfig.empty-name", "a user or group has an empty name");
  }
  const lifetimeMs = lifetimeOf(ttl);
  return withSession(loaded, options, { state: true }, (session) => {
    const authority = credentialsOf(pkiOf(session)).authority("kubernetes");
    return issueKubeconfig(session, authority, { user, groups, lifetimeMs });
  });
}

/** An all-powerful kubeconfig, by default for an hour. It takes only SSH to a controller: no state, no key, no RBAC. */
export async function breakGlassKubeconfig(
  loaded: LoadedCluster,
  options: CommonOptions & { readonly ttl?: Duration } = {},
): Promise<JsonObject> {
  const lifetimeMs = lifetimeOf(options.ttl ?? "1h");
  return withSession(loaded, options, {}, async (session) => {
    const identity = { user: "bootkeel:break-glass", groups: [MASTERS], lifetimeMs };
    return issueKubeconfig(session, await authorityFromController(session), identity);
  });
}

async function authorityFromController(session: Session): Promise<Authority> {
  const failures: string[] = [];
  for (const controller of controllersOf(session.machines)) {
    try {
      const paths = [PATHS.ca, CLIENT_SIGNER.cert, CLIENT_SIGNER.key];
      const [bundle = "", cert = "", key = ""] = await readClusterFiles(session, controller, paths);
      return { bundle, signer: { cert, key: Secret.of(key) } };
    } catch (error) {
      if (!(error instanceof BootkeelError)) throw error;
      failures.push(`${controller.name}: ${messageOf(error)}`);
    }
  }
  throw new BootkeelError("kubeconfig.no-controller", "no control-plane node gave the cluster's CA", {
    evidence: failures,
    fix: "Check that `bootkeel ssh` reaches one of them.",
  });
}

async function issueKubeconfig(
  session: Session,
  { bundle, signer }: Authority,
  { user, groups, lifetimeMs }: { user: string; groups: readonly string[]; lifetimeMs: number },
): Promise<JsonObject> {
  const { name, security } = session.loaded.cluster;
  const { cert, key, notAfter } = await issueLeaf(
    signer,
    { commonName: user, organizations: groups, usages: ["client"] },
    { now: new Date(), lifetimeMs, algorithm: security.keyAlgorithm },
  );
  session.task.emit({ type: "notice", message: `The certificate for ${user} is valid until ${notAfter}.` });
  if (lifetimeMs > LONG_MS) {
    const message = "That is a long time: only `bootkeel rotate ca kubernetes` can revoke a certificate.";
    session.task.emit({ type: "warning", message });
  }
  const servers = await serversOf(session, (controller) => session.platform.apiAddress(controller));
  // Contexts of their own, so that merging it does not take over the administrator's.
  const named = servers.map((server) => ({ ...server, name: `${user}@${server.name}` }));
  return kubeconfigFor({ name, servers: named, ca: bundle, user, cert, key: key.reveal() });
}

function lifetimeOf(ttl: Duration): number {
  const lifetimeMs = durationMs(ttl);
  if (lifetimeMs > YEAR_MS) {
    throw new BadInput("usage.bad-duration", `${ttl} is too long for a certificate that cannot be revoked`, {
      fix: "Give 365d or less. For lasting access, use OIDC or a service account.",
    });
  }
  if (lifetimeMs >= 1000) return lifetimeMs;
  throw new BadInput("usage.bad-duration", `a certificate that lasts ${ttl} is of no use`);
}
