import type { Action, Group } from "../command.ts";
import { completion } from "./completion.ts";
import { explain } from "./explain.ts";
import { init } from "./init.ts";
import { schema } from "./schema.ts";
import { validate } from "./validate.ts";

/** In the order of `--help`. */
export const COMMANDS: readonly (Action | Group)[] = [init, validate, explain, schema, completion];
