import { tried } from "../../base/errors.ts";
import { readIfPresent } from "../../base/files.ts";
import { RUN_DIRECTORY } from "../machine/install-manifest.ts";

export const LOCK_PATH = `${RUN_DIRECTORY}/lock`;

export interface LockHolder {
  readonly version: 1;
  readonly user: string;
  readonly computer: string;
  /** Differs between computers, and between containers of one, since a pid means nothing outside its own. */
  readonly processSpace: string;
  readonly pid: number;
  readonly command: string;
  readonly since: string;
}

/** A released lock stays as an expired record, so a changed token shows that someone else has been at work. */
export interface LockRecord {
  readonly token: string;
  /** By the machine's own clock, so the operators' clocks do not matter. */
  readonly secondsLeft: number;
  readonly holder: LockHolder;
}

/** On a controller itself. */
export async function isLockedHere(): Promise<boolean> {
  const record = parseLockRecord((await readIfPresent(LOCK_PATH)) ?? "", Date.now() / 1000);
  return record !== undefined && record.secondsLeft > 0;
}

/** Reads `TOKEN EXPIRY HOLDER_JSON`. A damaged record holds nothing. */
export function parseLockRecord(line: string, now: number): LockRecord | undefined {
  const [, token = "", expiry, json = ""] = /^(\w+) (\d+) (\{.*\})$/.exec(line.trim()) ?? [];
  const holder = tried((): LockHolder => JSON.parse(json));
  return holder && { token, secondsLeft: Number(expiry) - now, holder };
}
