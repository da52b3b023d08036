/** Far above real use: they exist so that a wrong or hostile file is refused at once. */
export const LIMITS = {
  fileBytes: 2 * 1024 * 1024,
  nesting: 64,
  /** In one list or mapping. */
  entries: 10_000,
  /** With every alias expanded. */
  values: 500_000,
  /** Kubernetes' own limit on nodes. */
  machines: 5000,
  /** Explaining an error costs more than finding it, and nobody reads further. */
  errorsReported: 200,
} as const;
