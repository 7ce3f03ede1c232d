// Files from a drop or a file chooser, each as [its path, the file], and sending them to a set of pictures.
import { post, upload } from "./api.js";

// Those that Pickglass cannot read are sent too, if they are pictures: the server says how to convert them.
const WANTED = /\.(a?png|jpe?g?|jfif|mpo|webp|bmp|tiff?|p[gpn]m|hei[cf]|avif|gif|csv|xlsx)$/i;
const HIDDEN = /(^|\/)(\.(?!unrubbed\/)|~\$|__MACOSX\/)/;
const AT_ONCE = 3; // A browser has six connections, and the rest of the page needs some.
const STEP_SECONDS = 120;

export const chosenFiles = (input) => [...input.files].map((file) => [file.webkitRelativePath || file.name, file]);

// The items of a drop can be read only while its event runs, so nothing is awaited before they are.
export async function droppedFiles(transfer) {
  const items = [...transfer.items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = [];
  for (const [entry, file] of items) {
    if (entry?.isDirectory) await walk(entry, found);
    else if (file) found.push([file.name, file]);
  }
  return found;
}

async function walk(entry, found) {
  if (entry.isFile) return found.push([entry.fullPath.slice(1), await new Promise((done, fail) => entry.file(done, fail))]);
  const reader = entry.createReader();
  for (let some; (some = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) {
    for (const child of some) await walk(child, found);
  }
}

// Gives the files to send, and a note on each kind that is left out. Throws if there are too many.
export function sorted(files, limits) {
  const visible = files.filter(([path]) => !HIDDEN.test(path));
  const wanted = visible.filter(([path]) => WANTED.test(path));
  const large = wanted.filter(([, file]) => file.size > limits.file_bytes);
  if (wanted.length > limits.files) throw new Error(`These are more than ${limits.files} files. Add fewer at a time.`);
  const notes = large.map(([path]) => `Left out ${path}, which has more than ${limits.file_bytes / 1e6} MB.`);
  const others = visible.filter(([path]) => !WANTED.test(path));
  if (others.length) notes.push(`Left out, as no picture: ${others[0][0]}${others.length > 1 ? ` and ${others.length - 1} more` : ""}.`);
  // A phone gives every photograph the same name.
  const times = new Map();
  const named = wanted.filter((each) => !large.includes(each)).map(([path, file]) => {
    times.set(path, (times.get(path) ?? 0) + 1);
    return [times.get(path) > 1 ? path.replace(/\.\w+$/, ` (${times.get(path)})$&`) : path, file];
  });
  if (!named.length) throw new Error(["There is no picture to add.", ...notes.slice(0, 3)].join(" "));
  return [named, notes];
}

// Takes each file off `waiting` once it has arrived, so that a second try sends only the rest.
export async function sendFiles(batch, waiting, onSent) {
  const queue = [...waiting];
  const lanes = await Promise.allSettled(Array.from({ length: AT_ONCE }, async () => {
    for (let next; (next = queue.shift()); ) {
      await upload("teach/upload", { batch, name: next[0] }, next[1], 600);
      waiting.delete(next);
      onSent();
    }
  }));
  const failed = lanes.find(({ status }) => status === "rejected");
  if (failed) throw failed.reason;
}

// The server works for a second at a time. Gives its last word.
export async function takeIn(body, onStep) {
  for (;;) {
    const state = await post("teach/import", body, STEP_SECONDS);
    if (!state.left) return state;
    onStep(state);
  }
}
