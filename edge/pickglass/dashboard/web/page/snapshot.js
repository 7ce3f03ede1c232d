// A station sends more results than pictures. This keeps the verdict that is shown in step with the picture below it.
import { address } from "./api.js";
import { answer } from "./wording.js";

// For so many milliseconds a verdict may wait for the next picture: twice the usual time between snapshots.
const PATIENCE = 2000;

const states = new Map(); // by station

async function load(state, { name, snapshot, pictured }) {
  state.loading = true;
  const image = Object.assign(new Image(), { src: address("api/snapshot", { station: name, n: snapshot }), alt: "Live picture" });
  const loaded = await image.decode().then(() => true, () => false);
  if (loaded && pictured?.seq !== state.result?.seq) state.overtakenAt = null;
  if (loaded) Object.assign(state, { snapshot, image, result: pictured });
  state.loading = false;
}

// The result to show, and its picture or why there is none.
export function inStep(station) {
  if (!states.has(station.name)) states.set(station.name, {});
  const [state, { last }, now] = [states.get(station.name), station, performance.now()];
  if (now - state.shownAt > PATIENCE) state.image = state.snapshot = null; // from an earlier visit
  state.shownAt = now;
  if (station.snapshot && station.snapshot !== state.snapshot && !state.loading) load(state, station);

  const { image, result } = state;
  if (!image) return { result: last, absent: "No live picture" };
  if (!result || !last) return { result: last, image }; // A station of the first release does not name the result.
  if (result.seq !== last.seq) state.overtakenAt ??= now;
  const agrees = result.verdict === last.verdict && answer(result) === answer(last) && result.camera === last.camera;
  if (agrees) return { result: last, image };
  // A camera that fails sends no further picture, so `invalid` does not wait for one.
  if (last.verdict !== "invalid" && now - state.overtakenAt < PATIENCE) return { result, image };
  return { result: last, absent: "No picture of this result" };
}
