import { Bucket, type BucketSettings } from "../../backup/s3.ts";
import { BadInput, BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { tracked } from "../../base/events.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { readUserValues } from "../../config/values.ts";
import { environmentProxies, proxiesOf } from "../../release/remote/route.ts";
import { bucketSettingsOf } from "../../render/backup.ts";
import { withSnapshotPath } from "./snapshot.ts";

export function isBucketAddress(text: string): boolean {
  return text.startsWith("s3://");
}

/**
 * Lends the bucket of `address`, with the address's key as its prefix, or else the cluster file's own. The file's
 * settings serve for its own bucket, and the AWS variables for any other, or where the file has no key.
 */
export async function withBucket<T>(
  loaded: LoadedCluster | undefined,
  address: string | undefined,
  task: Task,
  work: (bucket: Bucket) => Promise<T>,
): Promise<T> {
  const values = loaded && readUserValues(loaded);
  const own = loaded && values && bucketSettingsOf(loaded.cluster, values);
  const place = address === undefined && own ? own : placeOf(address ?? "");
  const isOwn = own?.bucket === place.bucket;
  const { accessKeyID, secretAccessKey } = isOwn ? own : {};
  const key = accessKeyID && secretAccessKey ? { accessKeyID, secretAccessKey } : keyFromEnvironment(address);
  const settings = { ...(isOwn ? own : storeFromEnvironment(address)), ...key };
  const proxies = loaded && values ? proxiesOf(loaded.cluster, values, process.env) : environmentProxies(process.env);
  const bucket = new Bucket({ ...settings, bucket: place.bucket, prefix: place.prefix }, proxies, task.signal);
  return work(bucket).finally(() => bucket.close());
}

export function download(loaded: LoadedCluster | undefined, address: string, path: string, task: Task): Promise<void> {
  if (/(^|\/)$/.test(placeOf(address).prefix)) {
    throw badAddress(address, "it names no backup", `\`bootkeel backup list ${address}\` shows those that are there.`);
  }
  return withBucket(loaded, address, task, (bucket) => bucket.download("", path));
}

function placeOf(address: string): Pick<BucketSettings, "bucket" | "prefix"> {
  const [, bucket, prefix = ""] = /^s3:\/\/(\w[\w.-]*)(?:\/(.*))?$/.exec(address) ?? [];
  if (!bucket) throw badAddress(address, "it is not an address in a bucket", "Write it like s3://BUCKET/KEY.");
  return { bucket, prefix };
}

const variable = (name: string): string | undefined => process.env[`AWS_${name}`]?.trim() || undefined;

function keyFromEnvironment(address?: string): Omit<BucketSettings, "bucket" | "prefix" | "region"> {
  const [accessKeyID, secretAccessKey] = [variable("ACCESS_KEY_ID"), variable("SECRET_ACCESS_KEY")];
  if (!accessKeyID || !secretAccessKey) {
    const fix =
      "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_REGION or AWS_ENDPOINT_URL as the store needs.";
    throw badAddress(address, "no cluster file here has a key to this bucket", fix);
  }
  return { accessKeyID, secretAccessKey, sessionToken: variable("SESSION_TOKEN") };
}

function storeFromEnvironment(address?: string): Pick<BucketSettings, "region" | "endpoint"> {
  const endpoint = variable("ENDPOINT_URL_S3") ?? variable("ENDPOINT_URL");
  if (endpoint && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint))) {
    throw badAddress(address, "AWS_ENDPOINT_URL is not an HTTP(S) URL", "Write it like https://s3.example.test.");
  }
  const region = variable("REGION") ?? variable("DEFAULT_REGION") ?? "us-east-1";
  if (!/^[\w.-]+$/.test(region)) throw badAddress(address, "AWS_REGION is no region", "Write it like eu-central-1.");
  return { region, endpoint };
}

function badAddress(where: string | undefined, message: string, fix: string): BootkeelError {
  return new BadInput("backup.bad-address", message, { where, fix });
}

/** Lends a path on this computer for an archive that is given as a path or as an `s3://` address. */
export function withArchive<T>(
  loaded: LoadedCluster | undefined,
  archive: string,
  task: Task,
  work: (path: string) => Promise<T>,
): Promise<T> {
  if (!isBucketAddress(archive)) return work(archive);
  return withSnapshotPath(async (path) => {
    await tracked(task, { id: "fetch", summary: `fetch ${archive}` }, () => download(loaded, archive, path, task));
    return work(path).catch((error: unknown) => {
      if (!(error instanceof BootkeelError) || error.where !== path) throw error;
      const { code, message, evidence, fix, badInput } = error;
      throw new BootkeelError(code, message, { where: archive, evidence, fix, badInput });
    });
  });
}
