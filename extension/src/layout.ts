/** Which panes are open and how wide, remembered across cells and visits. */

import type { PaneName } from "./protocol";

export interface Layout {
  open: PaneName[];
  shares: Partial<Record<PaneName, number>>;
}

const KEY = "halide-nb:layout";
const DEFAULT: Layout = {
  open: ["conceptual_stmt", "assembly"],
  shares: { conceptual_stmt: 1.35, stmt: 1.35, changes: 1.35 },
};

// A sandboxed frame, such as JupyterLab's viewer of HTML files, is denied storage.

export function loadLayout(): Layout {
  try {
    return { ...structuredClone(DEFAULT), ...JSON.parse(localStorage.getItem(KEY)!) } as Layout;
  } catch {
    return structuredClone(DEFAULT);
  }
}

export function saveLayout(layout: Layout): void {
  try {
    localStorage.setItem(KEY, JSON.stringify(layout));
  } catch {
    return;
  }
}
