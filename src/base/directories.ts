import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

/** The XDG specification says to ignore a value that is not an absolute path. */
function xdgDirectory(variable: string, underHome: string): string {
  const value = process.env[variable];
  return join(value && isAbsolute(value) ? value : join(homedir(), underHome), "bootkeel");
}

/** What can be fetched or built again. */
export function cacheDirectory(): string {
  return xdgDirectory("XDG_CACHE_HOME", ".cache");
}

/** The user's own identity and settings. */
export function configDirectory(): string {
  return xdgDirectory("XDG_CONFIG_HOME", ".config");
}

/** What belongs to this computer and cannot be made again, such as sandbox hosts' disks. */
export function dataDirectory(): string {
  return xdgDirectory("XDG_DATA_HOME", ".local/share");
}
