/** What a reopened exploration shows: each schedule's saved text, and the marks on old times. */

import { button, element, fill } from "./dom";
import type { Source } from "./protocol";
import "./saved.css";
import type { Session } from "./session";

export function foreignMark([text, detail]: [string, string]): HTMLElement {
  return element("span", { class: "hnb-foreign", title: detail }, text);
}

/** It is Python from a file, so it has no sliders and is not checked as it is typed. */
export class SavedText {
  private readonly root = element("div", { class: "hnb-saved" });

  constructor(
    parent: HTMLElement,
    private readonly session: Session,
  ) {
    parent.append(this.root);
  }

  show({ savedText, obstacle }: Source): void {
    this.root.hidden = savedText === undefined;
    this.root.classList.toggle("hnb-alone", Boolean(obstacle));
    if (savedText === undefined) return fill(this.root);
    const { kernel } = this.session.host;
    const text = element("textarea", { "aria-label": "Saved text", spellcheck: "false" });
    [text.value, text.readOnly] = [savedText, !kernel];
    const run = button("Run saved text", () => void this.session.edit(text.value), {
      title: "It is Python, and runs with your rights. Read it first.",
    });
    const caption = obstacle ? "As saved." : "As saved. Above is what it came to.";
    fill(
      this.root,
      obstacle && element("p", { class: "hnb-failed" }, obstacle),
      element("div", {}, caption, kernel && run),
      text,
    );
  }
}
