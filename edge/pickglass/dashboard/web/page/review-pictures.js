// Every view of the result under review. A label covers them all, so none may be given until all are on the screen.
import { html, nothing, svg } from "./vendor/lit-html.js";
import { address } from "./api.js";
import { frameText } from "./wording.js";

// Milliseconds before a picture that failed is asked for again.
const RETRY = 2000;
const MAX_VIEWS = 16;

const box = ({ x, y, width, height }) => svg`<rect x=${x} y=${y} width=${width} height=${height}/>`;

// Loads the pictures of one result until `signal` aborts.
export function picturesOf(result, redraw, signal) {
  const views = [...Array(Math.max(1, Math.min(result.views, MAX_VIEWS))).keys()];
  const [originals, overlays] = [[], []];
  // The result's boxes are sharper than the station's drawing, but do not say which view they lie in.
  const hasBoxes = result.regions.length > 0 && result.views <= result.lamps;
  let failed = false, wantsOverlays = false, enlarged = null, shownAt = null;

  // One at a time: a browser has few connections.
  async function load(images, query, alt) {
    while (images.length < views.length && !signal.aborted) {
      const src = address("api/picture", { id: result.id, view: images.length, ...query });
      const image = Object.assign(new Image(), { src, alt });
      const loaded = await image.decode().then(() => true, () => false);
      if (loaded) images.push(image);
      if (images === originals) failed = !loaded;
      if (originals.length === views.length) shownAt ??= performance.now();
      redraw();
      if (!loaded) await new Promise((resume) => setTimeout(resume, RETRY));
    }
  }

  function frame(view, outlined) {
    const original = originals[view];
    const enlarge = (event) => {
      if (event.detail) event.currentTarget.blur();
      enlarged = enlarged == null ? view : null;
      redraw();
    };
    return html`<div class="card picture ${original ? "" : "absent"} ${enlarged === view ? "enlarged" : ""}"
        data-absent=${failed ? "The station does not hold this picture, or does not answer. Trying again." : "Loading…"}>
      ${(outlined && overlays[view]) || original || nothing}
      ${original && outlined && hasBoxes
        ? html`<svg class="regions" viewBox="0 0 ${original.naturalWidth} ${original.naturalHeight}">${result.regions.map(box)}</svg>` : nothing}
      ${views.length > 1 ? html`<button class="view" aria-pressed=${enlarged === view} title="Enlarge" @click=${enlarge}>${frameText(view, result.views, result.lamps)}</button>` : nothing}
    </div>`;
  }

  load(originals, { original: 1 }, "The picture to review");
  return {
    // For how many milliseconds all have been shown; null until they are.
    shownFor: () => (shownAt == null ? null : performance.now() - shownAt),
    hasBoxes,
    render(outlined) {
      if (outlined && !hasBoxes && !wantsOverlays) load(overlays, {}, "The picture with the station's outlines");
      wantsOverlays ||= outlined;
      return html`<div class="views" .style=${`--columns: ${Math.ceil(Math.sqrt(views.length))}`}>${views.map((view) => frame(view, outlined))}</div>`;
    },
  };
}
