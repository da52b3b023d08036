import { besideDocker } from "./docker.ts";
import { asRhel, asUbuntu } from "./managed-networks.ts";
import { newestPrograms, upgradedPrograms } from "./newest-programs.ts";
import type { Rows } from "./system.ts";

/** The rows whose machines share this computer's kernel. */
export const CONTAINER_ROWS: Rows = {
  "containerd 2 under sudo-rs, uutils and an ip that crashes on -details": newestPrograms,
  "containerd 2 by an upgrade from 1.7": upgradedPrograms,
  "the containerd of a running Docker": besideDocker,
  "firewalld and NetworkManager": asRhel,
  "ufw, systemd-networkd and systemd-resolved": asUbuntu,
};
