// The stops that hold a machine, and their acknowledgement.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, post, repeat, worker } from "./api.js";
import { alarm, icon, single } from "./elements.js";
import { person, personField } from "./person.js";
import { clock } from "./wording.js";

const PAUSE = 500;
const SETTLE = 1000; // ms for which a stop must have been on the screen, so that a click was meant for it

// Returns a function that shows the standing stops of the named stations, or of all.
export function standingStops(redraw, signal) {
  const job = worker(redraw), shownAt = new Map();
  let stations = [], asked;
  repeat(async () => {
    stations = await get("rolls/stops");
    redraw();
  }, PAUSE, signal);

  function isSettled(name, { number, time }) {
    const key = JSON.stringify([name, number, time]);
    if (!shownAt.has(key)) shownAt.set(key, performance.now());
    return performance.now() > shownAt.get(key) + SETTLE;
  }

  // The number is that of the latest stop on the screen, so that a newer one is not released unseen.
  const acknowledge = (station, number) => job.run(() => {
    asked = station;
    return post("rolls/acknowledge", { station, number, by: person() });
  });

  const card = ({ name, live, stops }) => html`<section class="card panel roll-stop" role="alert">
    <h2>${icon("alarm")} ${name} has stopped its machine</h2>
    <ul>${stops.map(({ number, message, time, roll, place }) => html`<li>
      <p class="reason">${message}</p>
      <p class="dim">Stop ${number} · ${clock(time)}${place ? ` · at ${(place.along_mm / 1000).toFixed(2)} m` : ""}
        ${roll ? html`· <a href=${address("#rolls", { station: name, roll })}>roll ${roll}</a>` : nothing}</p></li>`)}</ul>
    ${job.problem && asked === name ? alarm(job.problem) : nothing}
    <div class="buttons">
      ${personField(redraw)}
      <button class="primary" ?disabled=${!isSettled(name, stops.at(-1)) || !live} aria-busy=${job.busy} @click=${single(() => acknowledge(name, stops.at(-1).number))}>Acknowledge</button>
      <span class="dim">${live ? "This lets the machine run again." : "The station is not live."}</span>
    </div>
  </section>`;

  return (names) => stations.filter(({ name }) => !names || names.includes(name)).map(card);
}
