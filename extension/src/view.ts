/** The whole explorer: a header over a row of panes that share one selection. */

import { element } from "./dom";
import { exportForm } from "./export";
import { Header } from "./header";
import { loadLayout, saveLayout } from "./layout";
import { Pane, type PaneEvents } from "./pane";
import type { Host, PaneName } from "./protocol";

const TITLES: Record<PaneName, string> = {
  schedule: "Schedule",
  conceptual_stmt: "Conceptual Stmt",
  stmt: "Stmt",
  assembly: "Assembly",
  changes: "Diff",
  output: "Picture",
};
const NARROWEST_PANE = 120;

export class ExplorerView implements PaneEvents {
  private readonly layout = loadLayout();
  private readonly header = new Header((version) => this.show(version));
  private readonly panes: Pane[];
  private newest = -1;
  private version = -1;
  /** The selected statements. */
  private links: number[] | undefined;

  constructor(
    parent: HTMLElement,
    private readonly host: Host,
  ) {
    const names = Object.keys(TITLES) as PaneName[];
    this.panes = names.map((name) => new Pane(name, TITLES[name], this));
    const toggles = this.panes.map((pane) => pane.toggle);
    const toolbar = element(
      "div",
      { class: "hnb-toolbar" },
      element("div", { class: "hnb-toggles", role: "group", "aria-label": "Panes" }, ...toggles),
      host.export && exportForm(host.export, host.state().exportName, () => this.version),
    );
    const row = element("div", { class: "hnb-panes" }, ...this.panes.map((pane) => pane.root));
    // Without this attribute, JupyterLab takes keys such as the arrows for the notebook.
    const attributes = { class: "hnb-explorer", "data-lm-suppress-shortcuts": "true" };
    parent.append(element("div", attributes, this.header.root, toolbar, row));
    host.onChange(() => this.update());
    this.update();
  }

  destroy(): void {
    for (const pane of this.panes) pane.clear();
  }

  toggled(pane: Pane): void {
    const others = this.layout.open.filter((name) => name !== pane.name);
    this.layout.open = this.isOpen(pane) ? others : [...others, pane.name];
    saveLayout(this.layout);
    this.arrange();
  }

  loaded(pane: Pane, focus: number | undefined): void {
    if (this.links) pane.code?.highlight(this.links, pane.followsSelection);
    else if (focus !== undefined) this.selected(undefined, [focus]);
  }

  selected(source: Pane | undefined, links: number[]): void {
    this.links = links;
    for (const pane of this.panes)
      pane.code?.highlight(links, pane !== source && pane.followsSelection);
  }

  async jumped(links: number[], destination: PaneName): Promise<void> {
    // Either Stmt will do, so prefer the one that is open.
    const useLowered = destination === "conceptual_stmt" && this.layout.open.includes("stmt");
    const pane = this.panes.find(({ name }) => name === (useLowered ? "stmt" : destination))!;
    if (!this.isOpen(pane)) this.toggled(pane);
    await pane.ready;
    pane.code?.visit(links);
  }

  resized(pane: Pane, pixels: number): void {
    const open = this.panes.filter((each) => this.isOpen(each));
    const left = open[open.indexOf(pane) - 1]!;
    const total = left.root.offsetWidth + pane.root.offsetWidth;
    const wanted = left.root.offsetWidth + pixels;
    const width = Math.max(NARROWEST_PANE, Math.min(wanted, total - NARROWEST_PANE));
    const share = this.share(left) + this.share(pane);
    this.layout.shares[left.name] = (share * width) / total;
    this.layout.shares[pane.name] = share * (1 - width / total);
    saveLayout(this.layout);
    this.arrange();
  }

  private update(): void {
    const newest = this.host.state().versions.length - 1;
    const version = newest === this.newest ? this.version : newest;
    this.newest = newest;
    this.show(version);
  }

  private show(version: number): void {
    if (version !== this.version) this.links = undefined;
    this.version = version;
    this.header.show(this.host.state(), version);
    this.arrange();
  }

  private arrange(): void {
    for (const pane of this.panes) {
      // Flex items fill their row only if their shares add up to one or more.
      pane.root.style.flexGrow = String(100 * this.share(pane));
      if (this.isOpen(pane)) pane.open(this.host, this.version);
      else pane.close();
    }
  }

  private isOpen(pane: Pane): boolean {
    return this.layout.open.includes(pane.name);
  }

  private share(pane: Pane): number {
    return this.layout.shares[pane.name] ?? 1;
  }
}
