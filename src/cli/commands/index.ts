import type { Action, Group } from "../command.ts";
import { adopt } from "./adopt.ts";
import { apply } from "./apply.ts";
import { backup } from "./backup.ts";
import { bundle } from "./bundle.ts";
import { channel } from "./channel.ts";
import { check } from "./check.ts";
import { completion } from "./completion.ts";
import { controlPlane } from "./control-plane.ts";
import { destroy } from "./destroy.ts";
import { etcd } from "./etcd.ts";
import { explain } from "./explain.ts";
import { gather } from "./gather.ts";
import { image } from "./image.ts";
import { init } from "./init.ts";
import { kubeconfig } from "./kubeconfig.ts";
import { lock } from "./lock.ts";
import { logs } from "./logs.ts";
import { machine } from "./machine.ts";
import { plan } from "./plan.ts";
import { reboot } from "./reboot.ts";
import { render } from "./render.ts";
import { rotate } from "./rotate.ts";
import { schema } from "./schema.ts";
import { serve } from "./serve.ts";
import { ssh } from "./ssh.ts";
import { state } from "./state.ts";
import { status } from "./status.ts";
import { token } from "./token.ts";
import { unlock } from "./unlock.ts";
import { validate } from "./validate.ts";

/** By the headings of `--help`, and in its order. */
export const COMMANDS: Readonly<Record<string, readonly (Action | Group)[]>> = {
  "Make and change a cluster": [init, adopt, plan, apply, kubeconfig, destroy],
  "Find a fault": [status, check, logs, ssh, gather],
  "Maintain and repair": [backup, machine, reboot, etcd, controlPlane, unlock],
  "Keys and state": [rotate, state],
  "Versions and images": [lock, bundle, image, channel],
  "Machines that install themselves": [serve, token],
  "The cluster file and your shell": [validate, explain, render, schema, completion],
};
