import { randomBytes } from "node:crypto";

const NOTHING = Buffer.alloc(0);

/** Splits a stream at two markers: login noise before the first, the script's output, and what follows the second. */
export class Frame {
  readonly #marker: Buffer;
  #part: "before" | "inside" | "after" = "before";
  #held: Buffer = NOTHING;

  constructor(marker: string) {
    this.#marker = Buffer.from(marker);
  }

  get opened(): boolean {
    return this.#part !== "before";
  }

  get before(): string {
    return this.#part === "before" ? this.#held.toString() : "";
  }

  get after(): string {
    return this.#part === "after" ? this.#held.toString() : "";
  }

  /** Takes the stream's next bytes, and gives those that are now known to lie between the markers. */
  push(chunk: Buffer): Buffer {
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    const at = this.#part === "after" ? -1 : bytes.indexOf(this.#marker);
    if (at < 0) {
      const certain = this.#part === "inside" ? bytes.length - this.#possibleMarkerAtEnd(bytes) : 0;
      this.#held = bytes.subarray(certain);
      return bytes.subarray(0, certain);
    }
    const rest = bytes.subarray(at + this.#marker.length);
    if (this.#part === "inside") {
      this.#part = "after";
      this.#held = rest;
      return bytes.subarray(0, at);
    }
    this.#part = "inside";
    this.#held = NOTHING;
    return this.push(rest);
  }

  #possibleMarkerAtEnd(bytes: Buffer): number {
    let length = Math.min(bytes.length, this.#marker.length - 1);
    while (length > 0 && !bytes.subarray(-length).equals(this.#marker.subarray(0, length))) length--;
    return length;
  }
}

export interface Envelope {
  /** For the login shell. It holds nothing that csh or fish would read differently from sh. */
  readonly command: string;
  /** Sent on standard input, ahead of the script's own. */
  readonly payload: Buffer;
  /** Printed on both outputs before and after the script; on standard output the exit status follows it. */
  readonly marker: string;
  /** What sudo prints when it wants the password. */
  readonly prompt: string;
}

/** Wraps a script so that it runs as root, whole or not at all, without touching a disk or a process's arguments. */
export function envelope(script: string, withPassword: boolean): Envelope {
  const nonce = randomBytes(12).toString("hex");
  const payload = Buffer.from(`${script}\n\n#${nonce}`);
  // The marker begins with a control character that only printf makes, so it shows in neither `ps` nor sudo's log.
  const mark = `printf "\\036%s" ${nonce}`;
  const asRoot = [
    `${mark}; ${mark} >&2`,
    'export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"; umask 022; cd /',
    // dd takes exactly this many bytes, where a shell would read on into the script's input.
    `bootkeel_script=$(dd bs=${payload.length} count=1 iflag=fullblock status=none)`,
    `case $bootkeel_script in *${nonce}) (eval "$bootkeel_script");; *) false;; esac`,
    `bootkeel_status=$?; ${mark}; echo "$bootkeel_status;"; ${mark} >&2`,
  ].join("; ");
  const prompt = `password-${nonce}:`;
  const sudo = withPassword ? `sudo -S -p ${prompt}` : "sudo -n";
  const elevate = `if [ "$(id -u)" = 0 ]; then exec sh -c "$0"; else LC_ALL=C exec ${sudo} sh -c "$0"; fi`;
  return { command: `exec sh -c '${elevate}' '${asRoot}'`, payload, marker: `\x1e${nonce}`, prompt };
}
