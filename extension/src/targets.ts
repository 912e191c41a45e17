/** The menus that pick another target to show the code for, and the one to diff it against. */

import { element, fill, onEnter } from "./dom";
import type { Session } from "./session";

const TYPED = "Other…";

export class TargetMenus {
  private readonly shown = element("select", { "aria-label": "Target" });
  private readonly base = element("select", { "aria-label": "Target to diff against" });
  private readonly against = element("label", {}, "diff against ", this.base);
  private readonly typed = element("input", {
    "aria-label": "Target string",
    placeholder: "such as host-no_avx512",
    spellcheck: "false",
    hidden: "",
  });
  private readonly problem = element("output", { class: "hnb-failed" });
  readonly root = element(
    "div",
    { class: "hnb-targets" },
    element("label", {}, "Target ", this.shown),
    this.typed,
    this.against,
    this.problem,
  );
  private readonly added: string[] = [];
  private drawn = "";

  constructor(private readonly session: Session) {
    this.shown.addEventListener("change", () => {
      if (this.shown.value !== TYPED) return this.choose(this.shown.value);
      this.typed.hidden = false;
      this.typed.focus();
    });
    this.base.addEventListener("change", () => this.choose(session.view.target!));
    onEnter(this.typed, () => void this.submit());
  }

  update(): void {
    const { host, view } = this.session;
    const { targets, typicalTargets = [], targetLabels = {} } = host.state();
    const all = [...new Set([...targets, ...typicalTargets, ...this.added])];
    this.root.hidden = all.length < 2;
    this.against.hidden = !view.target || !host.kernel;
    // Filling a menu would close it, so that waits for a change.
    const key = JSON.stringify([all, view.target, view.baseTarget]);
    if (key === this.drawn) return;
    this.drawn = key;
    const options = (chosen = all[0]) =>
      all.map((it) => new Option(targetLabels[it] ?? it, it, false, it === chosen));
    fill(this.shown, ...options(view.target), host.kernel && new Option(TYPED));
    fill(this.base, ...options(view.baseTarget));
    this.shown.title = this.shown.value;
  }

  private choose(target: string): void {
    const [own] = this.session.host.state().targets;
    this.typed.hidden = true;
    this.drawn = "";
    fill(this.problem);
    if (target === own) this.session.retarget();
    else this.session.retarget(target, this.base.value === own ? undefined : this.base.value);
  }

  private async submit(): Promise<void> {
    try {
      const target = await this.session.host.kernel!("target", { text: this.typed.value.trim() });
      this.added.push(target);
      this.shown.focus();
      this.choose(target);
    } catch (error) {
      fill(this.problem, (error as Error).message);
    }
  }
}
