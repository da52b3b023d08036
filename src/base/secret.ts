import { inspect } from "node:util";
import { sha256 } from "./digest.ts";

/**
 * Text that must not be shown. It prints and serialises as a placeholder, and its digest is known even while
 * the value is locked away, so a plan can compare it with a machine's copy without the key.
 */
export class Secret {
  readonly digest: string;
  readonly #read: () => string;

  constructor(digest: string, read: () => string) {
    this.digest = digest;
    this.#read = read;
  }

  static of(value: string): Secret {
    return new Secret(sha256(value), () => value);
  }

  reveal(): string {
    return this.#read();
  }

  toString(): string {
    return "[secret]";
  }

  toJSON(): string {
    return this.toString();
  }

  [inspect.custom](): string {
    return this.toString();
  }
}
