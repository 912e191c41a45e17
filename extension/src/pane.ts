/** One pane: its toggle, its frame, the divider on its left, and the loading of its contents. */

import { CodeView } from "./code";
import { button, element, fill } from "./dom";
import { pictureView } from "./picture";
import type { Code, Host, PaneName, Pictures } from "./protocol";

export interface PaneEvents {
  toggled(pane: Pane): void;
  loaded(pane: Pane, focus: number | undefined): void;
  selected(pane: Pane, links: number[]): void;
  jumped(links: number[], destination: PaneName): Promise<void>;
  resized(pane: Pane, pixels: number): void;
}

const RESIZE_KEYS: Record<string, number> = { ArrowLeft: -32, ArrowRight: 32 };

export class Pane {
  readonly root: HTMLElement;
  readonly toggle: HTMLElement;
  code: CodeView | undefined;
  ready = Promise.resolve();
  private readonly tools = element("div", { class: "hnb-tools" });
  private readonly body = element("div", { class: "hnb-body" });
  private version: number | undefined;

  constructor(
    readonly name: PaneName,
    private readonly title: string,
    private readonly events: PaneEvents,
  ) {
    this.toggle = button(title, () => events.toggled(this));
    this.root = element(
      "section",
      { class: "hnb-pane", "aria-label": title },
      this.divider(),
      element("div", { class: "hnb-caption" }, element("span", {}, title), this.tools),
      this.body,
    );
  }

  /** A diff is read from the top, so it lights up its lines but stays where it is. */
  get followsSelection(): boolean {
    return this.name !== "changes";
  }

  open(host: Host, version: number): void {
    this.setOpen(true);
    if (version === this.version) return;
    this.clear();
    this.version = version;
    this.ready = this.load(host, version);
  }

  close(): void {
    this.setOpen(false);
    this.clear();
  }

  clear(): void {
    this.code?.destroy();
    this.code = this.version = undefined;
    fill(this.tools);
    fill(this.body);
  }

  private setOpen(isOpen: boolean): void {
    this.root.hidden = !isOpen;
    this.toggle.setAttribute("aria-pressed", String(isOpen));
  }

  private async load(host: Host, version: number): Promise<void> {
    const note = element("p", { class: "hnb-note hnb-waiting" }, "Waiting for the kernel…");
    fill(this.body, note);
    try {
      const contents = JSON.parse(await host.pane(version, this.name)) as Code | Pictures;
      // The note is gone if the pane was closed, or went on to another version.
      if (note.parentNode) this.draw(contents);
    } catch (error) {
      note.textContent = String(error);
    }
  }

  private draw(contents: Code | Pictures): void {
    if ("pictures" in contents) {
      fill(this.body, pictureView(contents.pictures, this.tools));
      return;
    }
    fill(this.body);
    const code = new CodeView(this.body, this.title, contents, {
      selected: (links) => this.events.selected(this, links),
      jumped: (links, destination) => void this.events.jumped(links, destination),
    });
    const sections = contents.sections ?? [];
    fill(this.tools, ...sections.map(([label, line]) => button(label, () => code.goTo(line, 0))));
    this.code = code;
    this.events.loaded(this, contents.focus);
  }

  private divider(): HTMLElement {
    const divider = element("div", {
      class: "hnb-divider",
      role: "separator",
      tabindex: "0",
      "aria-orientation": "vertical",
      "aria-label": `Resize ${this.title}`,
    });
    divider.addEventListener("pointerdown", (event) => {
      event.preventDefault();
      divider.setPointerCapture(event.pointerId);
    });
    divider.addEventListener("pointermove", (event) => {
      if (!divider.hasPointerCapture(event.pointerId)) return;
      this.events.resized(this, event.clientX - this.root.getBoundingClientRect().left);
    });
    divider.addEventListener("keydown", (event) => {
      const pixels = RESIZE_KEYS[event.key];
      if (pixels) this.events.resized(this, pixels);
    });
    return divider;
  }
}
