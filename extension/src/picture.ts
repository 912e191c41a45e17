/** The outputs and inputs as pictures. Switching keeps the zoom and the place, for comparing. */

import { button, element, fill, press } from "./dom";
import type { Picture } from "./protocol";
import type { Contents, Frame } from "./session";

export function drawPictures(
  { pictures }: { pictures: Picture[] },
  { body, tools }: Frame,
): Contents {
  const image = element("img");
  const frame = element("div", { class: "hnb-frame", tabindex: "0" }, image);
  const caption = element("figcaption");

  function show(index: number): void {
    const { label, url, description } = pictures[index]!;
    image.hidden = zoom.disabled = url === null;
    image.alt = label;
    if (url !== null) image.src = url;
    caption.textContent = description;
    press(choices, index);
  }

  /** Toggles between fitting the pane and actual size, around a point given as fractions. */
  function toggleZoom(x: number, y: number): void {
    zoom.setAttribute("aria-pressed", String(frame.classList.toggle("hnb-zoomed")));
    frame.scrollTo(
      x * frame.scrollWidth - frame.clientWidth / 2,
      y * frame.scrollHeight - frame.clientHeight / 2,
    );
  }

  const choices = pictures.map(({ label }, index) => button(label, () => show(index)));
  const zoom = button("Zoom", () => toggleZoom(0.5, 0.5), { "aria-pressed": "false" });
  image.addEventListener("click", ({ offsetX, offsetY }) =>
    toggleZoom(offsetX / image.clientWidth, offsetY / image.clientHeight),
  );
  fill(tools, ...choices, zoom);
  show(0);
  fill(body, element("figure", { class: "hnb-picture" }, frame, caption));
  return {};
}
