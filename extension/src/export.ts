/** The export button and its file name. An existing file is replaced only on a second press. */

import { element, onEnter } from "./dom";
import type { Exported, Kernel } from "./protocol";
import type { Session } from "./session";

export function exportForm(kernel: Kernel, session: Session): HTMLElement {
  const path = element("input", {
    value: `${session.host.state().title}_generator.py`,
    required: "",
    spellcheck: "false",
    "aria-label": "File to export to",
  });
  const submit = element(
    "button",
    { class: "hnb-primary", title: "Write this version as a Generator" },
    "Export",
  );
  const status = element("output");
  const form = element("form", { class: "hnb-export" }, status, path, submit);
  let replace = false;

  function report(result?: Exported): void {
    replace = result?.outcome === "exists";
    submit.textContent = replace ? "Replace" : "Export";
    status.textContent = status.title = result?.message ?? "";
    status.className = result ? `hnb-${result.outcome}` : "";
  }

  path.addEventListener("input", () => report());
  onEnter(path, () => form.requestSubmit());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    kernel("export", { version: session.version, path: path.value, replace }).then(
      report,
      (error: Error) => report({ outcome: "failed", message: error.message }),
    );
  });
  return form;
}
