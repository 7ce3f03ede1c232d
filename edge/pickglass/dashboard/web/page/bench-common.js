// What the bench's screens share.
import { html } from "./vendor/lit-html.js";
import { NoAnswer, post, upload, worker } from "./api.js";
import { icon } from "./parts.js";
import { person } from "./person.js";

export const GRADES = [1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5];
const OUTCOMES = { met: ["pass", "Met"], "not met": ["fail", "Not met"], open: ["quiet", "Open"], "no requirement": ["quiet", "No requirement"] };

// Graders write the half grade 3.5 as 3-4.
export const gradeText = (grade) => (grade % 1 ? `${grade - 0.5}–${grade + 0.5}` : `${grade}`);
export const rubsText = (rubs) => rubs.toLocaleString("en");
export const requirementText = (required) => (required ? `${gradeText(required.grade)} at ${rubsText(required.rubs)} rubs` : "");

export function outcome(conclusion) {
  const [tone, text] = OUTCOMES[conclusion.outcome];
  return html`<span class="badge bench-outcome ${tone}">${icon(tone)}${text}</span>`;
}

const newToken = () => Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

// A `worker` whose requests carry the person's name and a token. One that got no answer is sent again with its
// token, so that it acts once.
export function changer(redraw) {
  let unanswered;
  async function signed(path, values, send) {
    const by = person().trim();
    if (!by) {
      document.querySelector("input[name=person]")?.focus();
      throw new Error("Enter your name first: the report says who graded.");
    }
    const request = JSON.stringify([path, values]);
    const token = unanswered?.request === request ? unanswered.token : newToken();
    unanswered = null;
    try {
      return await send({ ...values, by, token });
    } catch (error) {
      if (error instanceof NoAnswer) unanswered = { request, token };
      throw error;
    }
  }
  return Object.assign(worker(redraw), {
    post: (path, values) => signed(path, values, (all) => post(path, all)),
    upload: (path, values, content) => signed(path, values, (all) => upload(path, all, content)),
  });
}
