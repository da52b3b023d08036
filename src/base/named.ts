export interface Named {
  readonly name: string;
}

export function namesOf(items: readonly Named[]): string[] {
  return items.map(({ name }) => name);
}

/** Those of `items` whose name one of `others` has. */
export function among<T extends Named>(items: readonly T[], others: readonly Named[]): T[] {
  const names = new Set(namesOf(others));
  return items.filter(({ name }) => names.has(name));
}

export function notAmong<T extends Named>(items: readonly T[], others: readonly Named[]): T[] {
  const names = new Set(namesOf(others));
  return items.filter(({ name }) => !names.has(name));
}
