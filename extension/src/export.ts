/** A file name, and a button for each form. An existing file is replaced only on a second press. */

import { button, element, onEnter } from "./dom";
import type { Exported, Kernel } from "./protocol";
import type { Session } from "./session";

export function exportForm(kernel: Kernel, session: Session): HTMLElement {
  const { title, exports = {} } = session.host.state();
  const suffixes = Object.values(exports);
  const name = element("input", {
    value: `${title}_generator`,
    spellcheck: "false",
    "aria-label": "File to export to",
  });
  const status = element("output");
  const buttons = Object.entries(exports).map(([form, suffix]) =>
    button(form, () => write(suffix), {
      class: "hnb-primary",
      "aria-label": `Export ${form}`,
      title: `Write this version to a ${suffix} file`,
    }),
  );
  const replace = button("Replace", () => void send({ ...refused!, replace: true }), {
    class: "hnb-replace",
    hidden: "",
  });
  /** The export that found a file in its way. */
  let refused: { version: number; path: string } | undefined;

  function typedSuffix(): string {
    return suffixes.find((suffix) => name.value.endsWith(suffix)) ?? "";
  }

  function write(suffix: string): void {
    const stem = name.value.slice(0, name.value.length - typedSuffix().length).trim();
    if (stem) void send({ version: session.version, path: stem + suffix, replace: false });
    else report({ outcome: "failed", message: "Give the file a name." });
  }

  async function send(request: { version: number; path: string; replace: boolean }) {
    try {
      const result = await kernel("export", request);
      refused = request;
      report(result);
    } catch (error) {
      report({ outcome: "failed", message: (error as Error).message });
    }
  }

  function report(result?: Exported): void {
    if (replace.matches(":focus")) name.focus();
    replace.hidden = result?.outcome !== "exists";
    status.textContent = status.title = result?.message ?? "";
    status.className = result ? `hnb-${result.outcome}` : "";
  }

  name.addEventListener("input", () => report());
  onEnter(name, () => write(typedSuffix() || suffixes[0]!));
  const group = { class: "hnb-export", role: "group", "aria-label": "Export" };
  return element("div", group, status, replace, element("label", {}, "Export ", name), ...buttons);
}
