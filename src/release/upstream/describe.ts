import { sha256 } from "../../base/digest.ts";
import { COMPONENT_NAMES, SERIES } from "../../config/versions.ts";
import { RECIPE_REVISION } from "../assemble/recipes.ts";
import type { Lock } from "../lock.ts";
import { IMAGE_NAMES, type Image, PROGRAM_NAMES, type Release } from "../release.ts";
import { byName } from "../source.ts";
import { capabilitiesOf, compareVersions, isExact, minorOf, seriesOf } from "../table.ts";
import { newest } from "../upgrades.ts";
import { OFFICIAL_IMAGES, OFFICIAL_PROGRAMS, type OfficialImage, tagOf, type Versions } from "./catalogue.ts";
import { keepalivedImage } from "./keepalived.ts";

/** Pins of an etcd that is newer than the table's, as an adopted cluster may run. etcd never goes back, so they last. */
export function etcdPinsAhead(lock: Lock): { readonly kubernetes: string; readonly etcd: string }[] {
  return [...lock.entries("components")].flatMap(([key, etcd]) => {
    const [kubernetes = "", name] = key.split("/");
    const usual = SERIES[minorOf(kubernetes)]?.upstream.etcd;
    return name === "etcd" && usual && compareVersions(etcd, usual) > 0 ? [{ kubernetes, etcd }] : [];
  });
}

/** The lock file's versions where it has them, so that a newer Bootkeel's table changes no cluster by itself. */
export function versionsOf(lock: Lock, version: string): Versions {
  const series = seriesOf(version);
  const kubernetes = isExact(version) ? version : (lock.get("versions", `upstream/${version}`) ?? series.newest);
  const reached = etcdPinsAhead(lock).filter((pin) => compareVersions(minorOf(pin.kubernetes), minorOf(version)) <= 0);
  const unpinned = { ...series.upstream, etcd: newest([series.upstream.etcd, ...reached.map(({ etcd }) => etcd)]) };
  const components = byName(
    COMPONENT_NAMES,
    (name) => lock.get("components", `${kubernetes}/${name}`) ?? unpinned[name],
  );
  return { ...components, kubernetes };
}

export function taggedName(image: OfficialImage, versions: Versions): string {
  return `${image.name}:${tagOf(image, versions)}`;
}

export function describeUpstream(lock: Lock, version: string): Release {
  const versions = versionsOf(lock, version);
  const official = (image: OfficialImage): Image => {
    const tagged = taggedName(image, versions);
    const digest = lock.get("images", tagged);
    return {
      version: versions[image.component],
      reference: digest ? `${tagged}@${digest}` : tagged,
      // containerd drops the tag from a reference that has a digest before it looks the image up.
      storeName: digest ? `${image.name}@${digest}` : tagged,
      executable: image.executable,
    };
  };
  return {
    kubernetes: versions.kubernetes,
    origin: "upstream",
    capabilities: capabilitiesOf(versions.kubernetes, versions),
    programs: byName(PROGRAM_NAMES, (name) => {
      const { components } = OFFICIAL_PROGRAMS[name];
      const version = versions[components[0]];
      // Official files never change once released, so their versions stand for their content.
      const build = sha256(JSON.stringify([RECIPE_REVISION, components.map((each) => versions[each])])).slice(0, 10);
      return { version, directory: `/opt/bootkeel/${name}/${version}-upstream.${build}` };
    }),
    images: byName(IMAGE_NAMES, (name) =>
      name === "keepalived" ? keepalivedImage(lock, versions.keepalived) : official(OFFICIAL_IMAGES[name]),
    ),
  };
}
