import { url } from "./addresses.ts";
import { mapping } from "./collections.ts";
import { duration, machinePath, secret, withoutLogin } from "./common.ts";
import { form, wholeNumber } from "./scalars.ts";

export const BACKUP_DIRECTORY = "/var/backups/bootkeel";

const word = form("a plain word", "Use letters, digits and . _ -.", /^\w[\w.-]{0,254}$/);

export const backupSchedule = mapping({
  every: duration.prefault("24h").describe("The time between backups."),
  keep: wholeNumber(1, 10_000).prefault(7).describe("How many to keep in each place."),
  directory: machinePath.prefault(BACKUP_DIRECTORY).describe("The folder on the control-plane nodes."),
  s3: mapping({
    bucket: word.describe("The bucket's name."),
    prefix: form("a key prefix", "Use letters, digits and . _ - /.", /^(?!.*\.\.)[\w./-]{0,512}$/)
      .prefault("")
      .describe("What each object's key starts with."),
    region: word.prefault("us-east-1").describe("The bucket's region."),
    endpoint: withoutLogin(url("https", "http")).optional().describe("The URL of a store other than Amazon's."),
    accessKeyID: secret.optional().describe("The access key's id. On `aws`, leave it out to use a role."),
    secretAccessKey: secret.optional().describe("The access key's secret."),
  })
    .optional()
    .describe("An S3 bucket that takes a copy of each backup."),
});
