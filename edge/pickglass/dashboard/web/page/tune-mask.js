// Painting a mask over a picture: by dragging a box or a brush, or by typing a box's place.
import { html, nothing } from "./vendor/lit-html.js";

const TINT = [90, 160, 255];
const BRUSH_SHARE = 1 / 16; // of the picture's longer side
const TOOLS = { box: "Box", brush: "Brush", eraser: "Eraser" };

export const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

const canvasOf = ({ width, height }) => Object.assign(document.createElement("canvas"), { width, height });

// A copy of a picture, with each pixel changed in place by `change(data, at)`.
function recoloured(source, change) {
  const canvas = canvasOf(source);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(source, 0, 0);
  const pixels = context.getImageData(0, 0, canvas.width, canvas.height);
  for (let at = 0; at < pixels.data.length; at += 4) change(pixels.data, at);
  context.putImageData(pixels, 0, 0);
  return canvas;
}

// `stored` is the model's own mask, as a PNG in base64, or empty. `strokes` is what has been painted since, and is changed in place.
export async function maskPainter(stored, strokes, edited, redraw) {
  const base = stored && recoloured(await createImageBitmap(new Blob([bytesOf(stored)])), (data, at) => data.set([...TINT, data[at]], at));
  const canvas = Object.assign(canvasOf(base || strokes[0]?.frame || { width: 1, height: 1 }), { className: "tune-mask" });
  // On a phone a finger scrolls the page, until a tool is chosen.
  let tool = matchMedia("(pointer: coarse)").matches ? null : "box";
  let stroke, file;

  function paint() {
    const context = canvas.getContext("2d");
    context.reset();
    if (base) context.drawImage(base, 0, 0);
    Object.assign(context, { fillStyle: `rgb(${TINT})`, strokeStyle: `rgb(${TINT})`, lineCap: "round", lineJoin: "round" });
    context.lineWidth = Math.max(canvas.width, canvas.height) * BRUSH_SHARE;
    for (const { kind, points } of stroke ? [...strokes, stroke] : strokes) {
      context.globalCompositeOperation = kind === "eraser" ? "destination-out" : "source-over";
      if (kind === "clear") context.clearRect(0, 0, canvas.width, canvas.height);
      else if (kind === "box") context.fillRect(...points[0], ...points.at(-1).map((end, axis) => end - points[0][axis]));
      else context.stroke(new Path2D(`M${points[0]}${points.map((point) => `L${point}`).join("")}`));
    }
  }

  // The mask as the server takes it: undefined if it is the model's own, and empty if there is none.
  function encode() {
    paint();
    let isBlank = true;
    const picture = strokes.length && recoloured(canvas, (data, at) => {
      const isWhite = data[at + 3] > 127;
      isBlank &&= !isWhite;
      data[at] = data[at + 1] = data[at + 2] = isWhite ? 255 : 0;
      data[at + 3] = 255;
    });
    file = !picture ? undefined : isBlank ? "" : picture.toDataURL("image/png").split(",")[1];
  }

  function change(work) {
    work();
    encode();
    edited();
  }

  const add = (kind, points) => change(() => strokes.push({ kind, points, frame: { width: canvas.width, height: canvas.height } }));

  function pointOf({ clientX, clientY }) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    return [Math.round(((clientX - left) / width) * canvas.width), Math.round(((clientY - top) / height) * canvas.height)];
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (!tool || !event.isPrimary || event.button) return;
    canvas.setPointerCapture(event.pointerId);
    stroke = { kind: tool, points: [pointOf(event)] };
    paint();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!stroke || !event.isPrimary) return;
    stroke.points.push(pointOf(event));
    paint();
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!stroke || !event.isPrimary) return;
    const { kind, points } = stroke;
    stroke = null;
    if (kind !== "box" || points.length > 1) add(kind, points);
  });
  canvas.addEventListener("pointercancel", () => {
    stroke = null;
    paint();
  });

  function typed(event) {
    event.preventDefault();
    const [left, top, width, height] = ["left", "top", "width", "height"].map((name) => event.target.elements[name].valueAsNumber);
    add("box", [[left, top], [left + width, top + height]]);
  }

  // Until there is a mask, it takes the size of the picture that is shown.
  function fits({ width, height }) {
    const isSame = canvas.width === width && canvas.height === height;
    if (isSame || base || strokes.length) return isSame;
    Object.assign(canvas, { width, height });
    return true;
  }

  function tools(picture) {
    if (!fits(picture)) return html`<p class="dim">The mask is for pictures of ${canvas.width}×${canvas.height} px, and this one has another size.</p>`;
    const place = (name, min, max) => html`<label class="field">${name}<input type="number" name=${name} min=${min} max=${max} required></label>`;
    return html`<div class="buttons tune-tools" role="group" aria-label="Mask">
      <span class="dim">Mask</span>
      ${Object.entries(TOOLS).map(([name, text]) => html`
        <button aria-pressed=${tool === name} @click=${() => { tool = tool === name ? null : name; redraw(); }}>${text}</button>`)}
      <button ?disabled=${!strokes.length} @click=${() => change(() => strokes.pop())}>Undo</button>
      <button ?disabled=${!(file ?? base)} @click=${() => add("clear")}>Clear</button>
    </div>
    <details><summary>Nothing under the mask is judged. Drag on the picture, or type a box here</summary>
      <form class="tune-box" @submit=${typed}>
        ${place("left", 0, canvas.width - 1)}${place("top", 0, canvas.height - 1)}${place("width", 1, canvas.width)}${place("height", 1, canvas.height)}
        <button>Leave it out</button>
      </form>
      <small>In pixels, from the top left of this picture of ${canvas.width}×${canvas.height}.</small>
    </details>`;
  }

  function layer(picture) {
    canvas.classList.toggle("painting", Boolean(tool));
    return fits(picture) ? canvas : nothing;
  }

  encode();
  return { layer, tools, file: () => file, reset: () => { strokes.length = 0; encode(); } };
}
