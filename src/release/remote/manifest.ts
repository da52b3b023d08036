import * as z from "zod";
import { jsonObjectIn } from "../../base/json.ts";
import { type Descriptor, descriptorOf, OCI_INDEX, OCI_MANIFEST } from "../assemble/oci.ts";

export const MANIFEST_TYPES = [
  OCI_INDEX,
  "application/vnd.docker.distribution.manifest.list.v2+json",
  OCI_MANIFEST,
  "application/vnd.docker.distribution.manifest.v2+json",
];

const descriptor = z.object({
  mediaType: z.string(),
  digest: z.string().regex(/^sha256:[0-9a-f]{64}$/),
  size: z.int(),
});
const platform = z.object({ os: z.string(), architecture: z.string(), variant: z.string().optional() });
const index = z.object({
  mediaType: z.string().default(OCI_INDEX),
  manifests: z.array(descriptor.extend({ platform: platform.optional() })),
});
const image = z.object({
  mediaType: z.string().default(OCI_MANIFEST),
  config: descriptor,
  layers: z.array(descriptor),
});

/** An index of platforms or one platform's image, with the very text that its digest covers. */
export type Manifest = (z.output<typeof index> | z.output<typeof image>) & {
  readonly text: string;
  readonly descriptor: Descriptor;
};

export function parseManifest(text: string): Manifest | undefined {
  const { data } = z.union([index, image]).safeParse(jsonObjectIn(text));
  return data && { ...data, text, descriptor: descriptorOf(data.mediaType, text) };
}
