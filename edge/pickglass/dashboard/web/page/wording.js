// Numbers, times and grades as text.

export const count = (value) => value.toLocaleString();
export const number = (value) => value?.toLocaleString(undefined, { maximumSignificantDigits: 3 }) ?? "–";
export const words = (name) => name.replaceAll("_", " ");
export const clock = (time) => new Date(time).toLocaleTimeString(undefined, { hourCycle: "h23" });
export const moment = (time) => `${new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" })}, ${clock(time)}`;
// The time of day, with its date unless that is today's.
export const when = (time) => (new Date(time).toDateString() === new Date().toDateString() ? clock(time) : moment(time));
export const answer = (finding) => (finding.grade != null ? `Grade ${finding.grade}` : (finding.label ?? ""));

// Rounded down, so that 100% means all; and 0% means none.
export function percent(part, whole) {
  if (!whole) return "–";
  const tenths = Math.floor((1000 * part) / whole);
  return part && !tenths ? "<0.1%" : `${tenths / 10}%`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const GRADES = [1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5];
// Graders write the half grade 3.5 as 3–4.
export const gradeText = (grade) => (grade % 1 === 0.5 ? `${grade - 0.5}–${grade + 0.5}` : `${grade}`);

// As `--expect` takes a kit, from pairs of a part and its number.
export const kitText = (kit) => [...kit].filter(([, number]) => number > 0).map(([part, number]) => `${part}=${number}`).join(",");

// One of a result's frames, as in "view 2, lamp 1". Empty if it is the only one.
export const frameText = (frame, frames, lamps) =>
  [frames > lamps && `view ${Math.floor(frame / lamps) + 1}`, lamps > 1 && `lamp ${(frame % lamps) + 1}`].filter(Boolean).join(", ");
