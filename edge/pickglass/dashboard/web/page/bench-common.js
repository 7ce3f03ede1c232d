// What the bench's screens share.
import { html } from "./vendor/lit-html.js";
import { newToken, NoAnswer, post, upload, worker } from "./api.js";
import { icon } from "./elements.js";
import { person } from "./person.js";
import { gradeText } from "./wording.js";

const OUTCOMES = { met: ["pass", "Met"], "not met": ["fail", "Not met"], open: ["quiet", "Open"], "no requirement": ["quiet", "No requirement"] };

export const rubsText = (rubs) => rubs.toLocaleString("en");
export const requirementText = (required) => (required ? `${gradeText(required.grade)} at ${rubsText(required.rubs)} rubs` : "");

export function outcome(conclusion) {
  const [tone, text] = OUTCOMES[conclusion.outcome];
  return html`<span class="badge bench-outcome ${tone}">${icon(tone)}${text}</span>`;
}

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
