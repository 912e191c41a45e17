/** The export button and its file name. An existing file is replaced only on a second press. */

import { element } from "./dom";
import type { Exported, Host } from "./protocol";

export function exportForm(
  write: NonNullable<Host["export"]>,
  name: string,
  version: () => number,
): HTMLElement {
  const path = element("input", {
    value: name,
    required: "",
    spellcheck: "false",
    "aria-label": "File to export to",
  });
  const submit = element("button", { title: "Write this version as a Generator" }, "Export");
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
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    write(version(), path.value, replace).then(report, (error: Error) =>
      report({ outcome: "failed", message: error.message }),
    );
  });
  return form;
}
