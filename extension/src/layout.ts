/** Which panes are open and how wide, remembered across cells and visits. */

import type { PaneName, State } from "./protocol";

export interface Layout {
  open: PaneName[];
  shares: Partial<Record<PaneName, number>>;
}

const SHARES = { conceptual_stmt: 1.4, stmt: 1.4, changes: 1.4 };

// A sandboxed frame, such as JupyterLab's viewer of HTML files, is denied storage.

export function loadLayout({ kind, open }: State): Layout {
  const initial = { open, shares: { ...SHARES } };
  if (kind === null) return initial;
  try {
    return { ...initial, ...JSON.parse(localStorage.getItem(keyOf(kind))!) } as Layout;
  } catch {
    return initial;
  }
}

export function saveLayout({ kind }: State, layout: Layout): void {
  if (kind === null) return;
  try {
    localStorage.setItem(keyOf(kind), JSON.stringify(layout));
  } catch {
    return;
  }
}

function keyOf(kind: string): string {
  return `halide-nb:layout:${kind}`;
}
