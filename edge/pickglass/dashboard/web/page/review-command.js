// The command that teaches from a reviewed folder, and keeps the rule of the model that it will replace.
import { get } from "./api.js";

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const decodeEscapes = (path) => path.replace(/%([0-7][0-9A-F])/g, (_, code) => String.fromCharCode(parseInt(code, 16)));

// That is the live model, unless the station has gone over to another article since this result.
export async function retraining(folder, result) {
  const station = await get("station", { station: result.station, last: 1 }).catch(() => null);
  const liveSubject = [station?.task, station?.facts.article].filter(Boolean).join(" ");
  const isLive = station?.model === result.model || decodeEscapes(folder).endsWith(`/${liveSubject}`);
  const hash = (isLive && station?.model) || result.model;
  const name = (isLive ? station?.facts.name : station?.changes.find(({ model }) => model === hash)?.name) || `${hash}.npz`;
  const words = ["pickglass", "train", result.task, folder, "--like", name.replace(/^-/, "./-"), "-o", name === "next.npz" ? "next-2.npz" : "next.npz"];
  return { command: words.map(quoted).join(" "), name, hash };
}
