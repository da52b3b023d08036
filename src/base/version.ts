import manifest from "../../package.json" with { type: "json" };

export const BOOTKEEL_VERSION: string = manifest.version;
