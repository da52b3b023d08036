import { quoteAll } from "../../base/shell.ts";
import { cloudOf } from "../../config/cloud.ts";
import type { Machine } from "../../config/machine.ts";
import { file, passive, toJson } from "../components/component.ts";
import type { OwnFlags } from "../components/flags.ts";
import { proxyFile } from "../components/registries.ts";
import type { Context } from "../context.ts";
import { HOST_SETTINGS } from "../host/script.ts";
import type { MachineFile } from "../machine-config.ts";
import { PATHS } from "../paths.ts";
import { METADATA } from "./instance-role.ts";

export const PROVIDER_API = "credentialprovider.kubelet.k8s.io/v1";
const CONFIG = `${PATHS.kubernetes}/credential-providers.json`;
const FOLDER = "/opt/bootkeel/credential-providers";
const NAME = "cloud-registry";

/** The argument of the agent's `--registry-login`. */
export interface RegistryLogin {
  readonly cloud: "aws" | "azure" | "gcp";
  /** The metadata service's URL. */
  readonly metadata: string;
  /** Which of its identities an Azure machine is to use, since a policy may give it others. */
  readonly clientID?: string;
}

/** What has the kubelet log in to the registries in `pullFrom` as the machine itself. */
export function credentialProvider(context: Context, machine: Machine): { flags: OwnFlags; files: MachineFile[] } {
  const cloud = cloudOf(context.cluster);
  if (!cloud?.pullFrom?.length) return { flags: {}, files: [] };
  const proxy = proxyFile(context, machine);
  const login = JSON.stringify({ cloud: cloud.type, metadata: METADATA, clientID: cloud.made?.puller });
  const node = `${context.release.programs.node.directory}/bin/node`;
  const script = [
    "#!/bin/sh",
    "set -a",
    ...(proxy ? [`. ${proxy.path}`] : []),
    ...(machine.settings.trustedCAs?.length ? [`NODE_EXTRA_CA_CERTS=${HOST_SETTINGS.trustedCAs}`] : []),
    `exec ${quoteAll([node, PATHS.agentCode, "--registry-login", login])}\n`,
  ];
  // Google's metadata service hands out a token until it has five minutes left.
  const providers = [{ name: NAME, apiVersion: PROVIDER_API, matchImages: cloud.pullFrom, defaultCacheDuration: "2m" }];
  return {
    flags: { "image-credential-provider-config": CONFIG, "image-credential-provider-bin-dir": FOLDER },
    files: [
      file(CONFIG, toJson({ apiVersion: "kubelet.config.k8s.io/v1", kind: "CredentialProviderConfig", providers })),
      passive({ ...file(`${FOLDER}/${NAME}`, script.join("\n")), mode: 0o755 }),
      ...(proxy ? [proxy] : []),
    ],
  };
}
