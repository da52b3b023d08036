/** Far above real use: they exist so that a wrong or hostile file is refused at once. */
export const LIMITS = {
  fileBytes: 2 * 1024 * 1024,
  nesting: 64,
  /** With every alias expanded. */
  values: 500_000,
  /** Kubernetes' own limit on nodes. */
  machines: 5000,
} as const;
