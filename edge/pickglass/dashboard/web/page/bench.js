// The pilling bench: the list of jobs, the form for a new one, or the job that the address names.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, repeat } from "./api.js";
import { changer, outcome, requirementText } from "./bench-common.js";
import { termsForm } from "./bench-form.js";
import { jobScreen } from "./bench-job.js";
import { alarm, panel } from "./elements.js";
import { moment } from "./wording.js";

const PAUSE = 3000;
const MOST_LISTED = 100; // of the finished jobs; the search finds the others

const jobAddress = (number) => address("#bench", { job: number });
const isRunning = (job) => !job.closed && job.graded < job.due;

const row = ({ number, terms, graded, due, conclusion, changed }) => html`
  <a class="card bench-row" href=${jobAddress(number)}>
    <span><b>${terms.lot}</b><small>${terms.article}</small></span>
    <span>${graded} of ${due} graded<small>${moment(changed)}</small></span>
    <span>${outcome(conclusion)}<small>${requirementText(terms.requirement)}</small></span>
  </a>`;

export function bench(query, redraw, signal) {
  if (query.has("job")) return jobScreen(Number(query.get("job")), redraw, signal);
  const changes = changer(redraw);
  let listing, form, wanted = "";

  repeat(async () => {
    listing = await get("bench/jobs");
    redraw();
  }, PAUSE, signal);

  const begin = (terms) => changes.run(async () => {
    location.hash = jobAddress((await changes.post("bench/jobs", { terms })).number);
  });

  function newJob(stations) {
    // A lab's next test is mostly like its last.
    form ??= termsForm({ ...(listing.jobs[0]?.terms ?? listing.defaults), lot: "", article: "", deviations: "" }, redraw, true);
    return html`
      <div class="title"><h1>New pilling test</h1></div>
      ${panel("bench-terms", "Details", form(stations, begin, html`
        ${changes.problem ? alarm(changes.problem) : nothing}
        <div class="buttons"><button class="primary" ?disabled=${changes.busy}>Begin the test</button><a class="button" href="#bench">Cancel</a></div>`))}`;
  }

  function list() {
    const matches = ({ terms }) => `${terms.lot} ${terms.article}`.toLowerCase().includes(wanted.trim().toLowerCase());
    const found = listing.jobs.filter(matches);
    const group = (title, jobs) => (jobs.length ? html`<section class="bench-list"><h2>${title}</h2>${jobs.map(row)}</section>` : nothing);
    const search = (event) => {
      wanted = event.target.value;
      redraw();
    };
    return html`
      <div class="title">
        <h1>Pilling bench</h1>
        <div class="actions">
          ${listing.jobs.length ? html`<input type="search" placeholder="Lot or article" aria-label="Find a lot or an article" @input=${search}>` : nothing}
          <a class="button primary" href="#bench?new">New test</a>
        </div>
      </div>
      ${listing.problems.map(alarm)}
      ${group("Running", found.filter(isRunning))}
      ${group("Finished or closed", found.filter((job) => !isRunning(job)).slice(0, MOST_LISTED))}
      ${found.length ? nothing : html`<div class="empty">
        <h2>${listing.jobs.length ? "No test matches" : "No test yet"}</h2>
        <p>The bench asks for each specimen in turn, and makes the report. It needs no model to begin with.</p>
      </div>`}`;
  }

  return ({ stations }) => (!listing ? nothing : query.has("new") ? newJob(stations) : list());
}
