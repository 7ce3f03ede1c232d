// The frame around the views: reads the fleet a few times a second, and shows the view that the address names.
import { html, nothing, render } from "./vendor/lit-html.js";
import { get, repeat } from "./api.js";
import { bench } from "./bench.js";
import { alarm, icon } from "./elements.js";
import { exporter } from "./export.js";
import { overview } from "./overview.js";
import { review } from "./review.js";
import { rolls } from "./rolls.js";
import { expectScroll, restoreScroll } from "./scroll.js";
import { setup } from "./setup.js";
import { station } from "./station.js";
import { teach } from "./teach.js";
import { needsAttention } from "./tile.js";
import { tune } from "./tune.js";
import { count } from "./wording.js";

// Each takes (query, redraw, signal of being left) and returns a function from the fleet to its content.
const VIEWS = { overview, station, review, setup, teach, tune, bench, rolls, export: exporter };
const LINKS = { overview: "Stations", review: "Review", teach: "Teach", tune: "Tune", bench: "Bench", rolls: "Reports", export: "Export" };
// The link that stands for a view without one of its own.
const PARENTS = { station: "overview" };
const PAUSE = 250;
const PATIENCE_SECONDS = 5;

let fleet, view, place, leaving;

// A view that fails must not leave its last verdict on the screen.
function content() {
  try {
    return view(fleet);
  } catch (error) {
    reportError(error);
    return alarm(`This screen cannot be shown (${error.message}). Reload the page.`);
  }
}

function redraw() {
  if (!fleet || !view) return;
  if (fleet.setup === "needed" && place === "overview") return location.replace("#setup");
  const link = ([name, text]) => html`<a href="#${name}" aria-current=${name === (PARENTS[place] ?? place)}>${text}</a>`;
  const attention = fleet.stations.filter(needsAttention).length;
  document.title = attention ? `(${attention}) Pickglass` : "Pickglass";
  render(html`
    <header class="top">
      <a class="brand" href="#overview"><img src="page/logo.svg" alt=""><span>Pickglass</span></a>
      <nav aria-label="Screens">${Object.entries(LINKS).map(link)}${fleet.setup ? link(["setup", "Set-up"]) : nothing}</nav>
      <span class="link ${fleet.connected ? "pass" : "fail"}">${icon(fleet.connected ? "pass" : "fail")}<span>${fleet.connected ? "Connected" : "Not connected"}</span></span>
    </header>
    <main>${fleet.problems.map(alarm)}${content()}</main>
    <footer>
      ${fleet.skipped ? html`<span class="skipped">Malformed messages skipped: ${count(fleet.skipped)}</span>` : nothing}
      ${fleet.login ? html`<form method="post" action="logout"><button>Sign out</button></form>` : nothing}
    </footer>`, document.body);
  restoreScroll();
}

function route() {
  const [name, query] = location.hash.slice(1).split("?");
  leaving?.abort();
  leaving = new AbortController();
  place = Object.hasOwn(VIEWS, name) ? name : "overview";
  view = null; // The new view may ask for a redraw before it exists.
  expectScroll();
  view = VIEWS[place](new URLSearchParams(query), redraw, leaving.signal);
  redraw();
}

// A page that has lost its server must not go on showing the last pass.
const cutOff = () => ({
  ...fleet,
  connected: false,
  problems: ["The dashboard's server does not answer. Trying again."],
  stations: (fleet?.stations ?? []).map((each) => ({ ...each, live: false, state: "unknown" })),
});

// The screen that was asked for before signing in, which login.js has noted.
const wanted = sessionStorage.getItem("pickglass-wanted");
sessionStorage.removeItem("pickglass-wanted");
if (wanted) history.replaceState(null, "", wanted);

addEventListener("hashchange", route);
route();
repeat(async () => {
  fleet = await get("fleet", {}, PATIENCE_SECONDS).catch(cutOff);
  redraw();
}, PAUSE);
