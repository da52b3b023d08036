export { Command, eventually } from "./command.ts";
export { forSuite, forTest } from "./lifetime.ts";
export { PlainHosts } from "./plain-hosts.ts";
export { Project } from "./project.ts";
export { scratchDirectory } from "./scratch.ts";
