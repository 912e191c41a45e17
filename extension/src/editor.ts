/** The schedule as editable text, with completion, errors in place, and its sliders and menus. */

import { type CompletionContext, autocompletion } from "@codemirror/autocomplete";
import { history, historyKeymap } from "@codemirror/commands";
import { setDiagnostics } from "@codemirror/lint";
import { Prec } from "@codemirror/state";
import { EditorView, type ViewUpdate, keymap, placeholder } from "@codemirror/view";

import { CodeView, textOf } from "./code";
import { Controls } from "./controls";
import { button, element, fill } from "./dom";
import type { Completions, Source } from "./protocol";
import { SavedText } from "./saved";
import type { Contents, Frame, Session } from "./session";

/** Milliseconds of rest before typed text is checked. */
const PAUSE = 300;
const TYPING = ["input", "delete", "move", "undo", "redo"];

export class ScheduleEditor implements Contents<Source> {
  readonly code: CodeView;
  private readonly controls: Controls;
  private readonly saved: SavedText;
  /** The texts of this editor's edits in flight. Their versions must not undo later typing. */
  private readonly awaited: string[] = [];
  private completions: Promise<Completions> | undefined;
  private timer: number | undefined;
  private version: number;

  constructor(
    source: Source,
    { body, tools, title }: Frame,
    private readonly session: Session,
  ) {
    this.version = session.version;
    const run = () => (void this.run(), true);
    this.code = new CodeView(body, title, source, session, [
      history(),
      placeholder("The default schedule. Type directives, then press Shift+Enter."),
      autocompletion({ override: [(context) => this.complete(context)], icons: false }),
      Prec.high(
        keymap.of([
          { key: "Shift-Enter", run },
          { key: "Mod-Enter", run },
        ]),
      ),
      keymap.of(historyKeymap),
      EditorView.updateListener.of((update) => update.docChanged && this.changed(update)),
    ]);
    this.controls = new Controls({
      text: () => this.text,
      sites: (control) => session.host.kernel!("sites", { text: this.text, control }),
      rewrite: (from, to, insert) => {
        this.code.view.dispatch({ changes: { from, to, insert } });
        run();
      },
    });
    const copy = button("Copy as cell", () => void this.copy());
    fill(tools, button("Run", run, { title: "Shift+Enter" }), copy);
    body.append(element("div", { class: "hnb-controls" }, this.controls.root));
    this.saved = new SavedText(body, session);
    this.saved.show(source);
    this.show(source);
  }

  accept(source: Source): void {
    const insert = textOf(source);
    // The same version comes again for each target, and must not undo typing.
    const isAnother = this.version !== this.session.version;
    this.version = this.session.version;
    if (isAnother) this.saved.show(source);
    if (isAnother && insert !== this.text && !this.awaited.includes(insert)) {
      this.code.view.dispatch({ changes: { from: 0, to: this.text.length, insert } });
    }
    this.show(source);
  }

  private get text(): string {
    return this.code.view.state.doc.toString();
  }

  private async copy(): Promise<void> {
    const cell = `%%schedule ${this.session.host.state().variable}\n${this.text.trimEnd()}`;
    try {
      await navigator.clipboard.writeText(cell);
      this.session.tell("Copied. Paste it into a cell.");
    } catch {
      this.session.tell("The browser refused the clipboard. Select the text and copy it.");
    }
  }

  private async run(): Promise<void> {
    const { text } = this;
    clearTimeout(this.timer);
    this.awaited.push(text);
    const answer = await this.session.edit(text);
    this.awaited.splice(this.awaited.indexOf(text), 1);
    if (answer?.problem) this.show(answer);
  }

  private changed({ changes, transactions }: ViewUpdate): void {
    this.controls.follow(changes);
    clearTimeout(this.timer);
    if (transactions.some((it) => TYPING.some((event) => it.isUserEvent(event)))) {
      const check = async () =>
        this.show(await this.session.host.kernel!("validate", { text: this.text }));
      this.timer = setTimeout(() => void check(), PAUSE);
    }
  }

  /** Draws what Python made of the text, unless the text has changed since. */
  private show(source: Source | null): void {
    if (!source || textOf(source) !== this.text) return;
    const { view } = this.code;
    const { problem } = source;
    const line = view.state.doc.line(Math.min((problem?.line ?? 0) + 1, view.state.doc.lines));
    const marks = problem
      ? [{ ...line, severity: "error" as const, message: problem.message }]
      : [];
    this.code.code = source;
    view.dispatch(setDiagnostics(view.state, marks));
    this.session.tell(problem?.message ?? "");
    this.controls.show(source.controls);
  }

  private async complete(context: CompletionContext) {
    const word = context.matchBefore(/\.?\w*/)!;
    const isMethod = word.text.startsWith(".");
    if (!context.explicit && !/^[.a-zA-Z_]/.test(word.text)) return null;
    const { host, version } = this.session;
    const { names, methods } = await (this.completions ??= host.fetch(version, "completions"));
    // New loops have no declaration, so they are known only by having been passed to something.
    const passed = new Set(this.text.match(/(?<=[(,] *)[a-zA-Z_]\w*(?= *[,)])/g));
    for (const { label } of names) passed.delete(label);
    const options = isMethod ? methods : [...names, ...[...passed].map((label) => ({ label }))];
    return { from: word.from + Number(isMethod), options, validFor: /^\w*$/ };
  }
}
