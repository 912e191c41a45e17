/** The button that asks official Halide, its answer, and the pane of its Stmt and assembly. */

import { CodeView } from "./code";
import { button, element, fill, press } from "./dom";
import type { Code } from "./protocol";
import type { Contents, Frame, Session } from "./session";

const LISTINGS = { stmt: "Stmt", assembly: "Assembly" };
type Listing = keyof typeof LISTINGS;

export class OpinionButton {
  private readonly ask = button("Second opinion", () => void this.send(), {
    title: "Compile this version on official Halide, check it, and time it by turns with ours",
  });
  private readonly answer = element("output");
  /** By version, while Halide is at work or after it has failed. */
  private readonly messages = new Map<number, { text: string; isError: boolean }>();

  constructor(
    parent: HTMLElement,
    private readonly session: Session,
  ) {
    parent.append(this.ask, this.answer);
  }

  update(): void {
    const { host, version, summary, view } = this.session;
    const [message, opinion] = [this.messages.get(version), summary?.secondOpinion];
    this.ask.hidden = !host.kernel || !summary?.isCompiled || view.target !== undefined;
    this.ask.disabled = message?.isError === false;
    const isBad = message ? message.isError : opinion?.check.state === "failed";
    this.answer.className = isBad ? "hnb-failed" : "";
    this.answer.title = opinion?.check.detail ?? "";
    fill(this.answer, message?.text ?? opinion?.text);
  }

  private async send(): Promise<void> {
    const { host, version } = this.session;
    this.messages.set(version, { text: "Halide is compiling…", isError: false });
    this.update();
    try {
      await host.kernel!("second_opinion", { version });
      this.messages.delete(version);
      this.session.open("second_opinion");
    } catch (error) {
      this.messages.set(version, { text: (error as Error).message, isError: true });
    }
    this.update();
  }
}

export function drawOpinion(
  listings: Record<Listing, Code>,
  { body, tools }: Frame,
  session: Session,
): Contents {
  const contents: Contents = {};
  const names = Object.keys(LISTINGS) as Listing[];
  const switches = names.map((name) => button(LISTINGS[name], () => show(name)));

  function show(name: Listing): void {
    contents.code?.destroy();
    contents.code = new CodeView(body, `Halide's ${LISTINGS[name]}`, listings[name], session);
    // Constants and declarations come first.
    const start = listings[name].lines.findIndex(({ text }) =>
      /^\s*produce |^[a-z_]\w*:/.test(text),
    );
    contents.code.goTo(Math.max(start, 0), 0);
    press(switches, names.indexOf(name));
  }

  fill(tools, ...switches);
  show("stmt");
  return contents;
}
