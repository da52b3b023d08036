import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { AwsV4Signer } from "aws4fetch";
import { EnvHttpProxyAgent, request } from "undici";
import { sha256 } from "../base/digest.ts";
import { BootkeelError, messageOf } from "../base/errors.ts";

export interface BucketSettings {
  readonly bucket: string;
  readonly prefix: string;
  readonly region: string;
  readonly endpoint?: string;
  readonly accessKeyID: string;
  readonly secretAccessKey: string;
}

/** The three things that backups need of S3. Proxy variables are honoured. */
export class Bucket {
  readonly #settings: BucketSettings;
  readonly #dispatcher = new EnvHttpProxyAgent();

  constructor(settings: BucketSettings) {
    this.#settings = settings;
  }

  /** Names that start with `start`. The cluster file allows no prefix or name that XML would escape. */
  async list(start: string): Promise<string[]> {
    const { prefix } = this.#settings;
    const names: string[] = [];
    for (let after = ""; ; ) {
      const query = `?list-type=2&prefix=${encodeURIComponent(prefix + start)}${after}`;
      const page = await this.#send("GET", query);
      names.push(...[...page.matchAll(/<Key>([^<]*)<\/Key>/g)].map(([, key = ""]) => key.slice(prefix.length)));
      const token = elementOf(page, "NextContinuationToken");
      if (!token) return names;
      after = `&continuation-token=${encodeURIComponent(token)}`;
    }
  }

  /** The request is signed with the file's digest, so S3 refuses a body that changed on the way. */
  async upload(name: string, path: string): Promise<void> {
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(path)) hash.update(chunk);
    await this.#send("PUT", this.#keyOf(name), { path, digest: hash.digest("hex") });
  }

  async remove(name: string): Promise<void> {
    await this.#send("DELETE", this.#keyOf(name));
  }

  close(): Promise<void> {
    return this.#dispatcher.destroy();
  }

  #keyOf(name: string): string {
    return (this.#settings.prefix + name).split("/").map(encodeURIComponent).join("/");
  }

  async #send(
    method: string,
    target: string,
    file?: { readonly path: string; readonly digest: string },
  ): Promise<string> {
    const { bucket, prefix, region, accessKeyID, secretAccessKey } = this.#settings;
    const url = bucketUrl(this.#settings) + target;
    const signed = await new AwsV4Signer({
      method,
      url,
      headers: { "x-amz-content-sha256": file?.digest ?? sha256("") },
      service: "s3",
      region,
      accessKeyId: accessKeyID,
      secretAccessKey,
    }).sign();
    const where = `s3://${bucket}/${prefix}`;
    const length = file && { "content-length": `${(await stat(file.path)).size}` };
    const response = await request(url, {
      method,
      headers: { ...Object.fromEntries(signed.headers), ...length },
      body: file && createReadStream(file.path),
      dispatcher: this.#dispatcher,
    }).catch((cause: unknown) => {
      throw new BootkeelError("backup.s3-unreachable", `${where} did not answer: ${messageOf(cause)}`, {
        cause,
        fix: "Check backup.s3.endpoint and the controllers' way out.",
      });
    });
    const body = await response.body.text();
    if (response.statusCode < 300) return body;
    const reason = [response.statusCode, elementOf(body, "Code"), elementOf(body, "Message")].filter(Boolean).join(" ");
    throw new BootkeelError("backup.s3-refused", `${where} answered ${method} with ${reason}`, {
      fix: "Check backup.s3. Its key needs s3:ListBucket, s3:PutObject and s3:DeleteObject.",
    });
  }
}

/** Other S3 servers take the bucket in the path. So must AWS for a name with dots, which its certificate lacks. */
export function bucketUrl({
  bucket,
  region,
  endpoint,
}: Pick<BucketSettings, "bucket" | "region" | "endpoint">): string {
  if (endpoint) return `${endpoint.replace(/\/+$/, "")}/${bucket}/`;
  const host = `s3.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  return bucket.includes(".") ? `https://${host}/${bucket}/` : `https://${bucket}.${host}/`;
}

function elementOf(xml: string, name: string): string | undefined {
  return new RegExp(`<${name}>([^<]*)</${name}>`).exec(xml)?.[1];
}
