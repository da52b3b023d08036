import { type BootkeelError, ErrorList } from "../../src/base/errors.ts";
import type { Cluster } from "../../src/config/cluster.ts";
import { clusterFromText } from "../../src/config/load.ts";

const SECTIONS = {
  apiVersion: "bootkeel/v1",
  kind: "Cluster",
  name: "prod",
  platform: "{type: ssh}",
  machines: "[{name: c1, role: control-plane, address: 192.0.2.11}]",
};

/** `text` from line 1, then whichever required sections it lacks. */
export function completed(text: string): string {
  const lacking = Object.entries(SECTIONS).filter(([key]) => !new RegExp(`^${key}:`, "m").test(text));
  return `${text}\n${lacking.map(([key, value]) => `${key}: ${value}\n`).join("")}`;
}

export function clusterOf(text: string): Cluster {
  return clusterFromText(completed(text), "cluster.yaml").cluster;
}

export async function errorsFrom(load: () => unknown): Promise<readonly BootkeelError[]> {
  try {
    await load();
    return [];
  } catch (error) {
    if (error instanceof ErrorList) return error.errors;
    throw error;
  }
}

/** Each as `PLACE CAUSE | FIX`. */
export async function refusalsOf(text: string): Promise<string[]> {
  return (await errorsFrom(() => clusterOf(text))).map(({ where, message, fix }) => `${where} ${message} | ${fix}`);
}
