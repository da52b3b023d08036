import { seriesOf } from "../../src/release/table.ts";

export const VERSION = String(seriesOf("1.34").packaged);
export const PREVIOUS_VERSION = String(seriesOf("1.33").packaged);

/** A piece of an installer's work, on the clock of `now`. */
export interface Span {
  readonly label: string;
  readonly machine?: string;
  readonly start: number;
  readonly end: number;
  /** It is on the chain of steps that set the command's length. */
  readonly critical?: boolean;
}

/** What is timed. All that is not has been done by the time that one of these exists. */
export type Timed = () => Promise<Span[]>;

/** One tool on one rig. */
export interface Installer {
  readonly name: "bootkeel" | "kubeadm";
  /** Boots fresh hosts with this version's programs and images in place, and containerd running. */
  onPreparedHosts(version: string): Promise<Timed>;
  /** Boots fresh hosts that hold only Debian. */
  onBlankHosts(version: string): Promise<Timed>;
  /** Puts a newer version's programs and images on the hosts of the cluster that it last installed. */
  stageUpgrade(version: string): Promise<Timed>;
}
