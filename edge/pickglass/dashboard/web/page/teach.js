// The teaching screen: choose a set of pictures, then add to it, train it and put its model on a station.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, post, Refusal, repeat, worker } from "./api.js";
import { deployment, PATIENCE_SECONDS } from "./deployment.js";
import { alarm, panel, single, stationChoice } from "./elements.js";
import { adder } from "./teach-adding.js";
import { gallery } from "./teach-gallery.js";
import { resultPanel } from "./teach-result.js";
import { trainer } from "./teach-training.js";
import { TASKS } from "./teach-words.js";
import { counted } from "./wording.js";

const PAUSE = 700;
const STATION_PAUSE = 3000;

export function teach(query, redraw, signal) {
  const [station, set] = [query.get("station"), query.get("set")];
  const go = (change) => { location.hash = address("#teach", { station, set, ...change }); };
  const content = set ? workplace(set, station, redraw, signal) : chooser(station, go, redraw, signal);
  return ({ stations }) => {
    if (!station && stations.length === 1) location.replace(address("#teach", { station: stations[0].name, set }));
    return html`
      <div class="title">
        <h1>${set ? html`<a class="dim" href=${address("#teach", { station })}>Teach /</a> ${set}` : "Teach"}</h1>
        ${stations.length ? html`<label class="check dim">For the station
          ${stationChoice(stations, station, (name) => go({ station: name }), station ? null : "Choose one")}</label>` : nothing}
      </div>
      ${content()}`;
  };
}

function chooser(station, go, redraw, signal) {
  const job = worker(redraw);
  let sets, name = "";
  repeat(async () => { sets = await get("teach/sets"); redraw(); }, STATION_PAUSE, signal);

  function freeName(task) {
    const taken = new Set(sets.map((each) => each.name.toLowerCase().replaceAll(" ", "")));
    for (let number = 1; ; number += 1) {
      const offered = number > 1 ? `${TASKS[task].name} ${number}` : TASKS[task].name;
      if (!taken.has(offered.toLowerCase().replaceAll(" ", ""))) return offered;
    }
  }
  const begin = (task) => single(() => job.run(async () => go({ set: await post("teach/sets", { set: name.trim() || freeName(task), task }) })));

  return () => !sets ? nothing : html`
    ${sets.length ? panel("teach-sets", "Go on with your pictures", html`<div>${sets.map((each) => html`
      <a class="button" href=${address("#teach", { station, set: each.name })}>
        <span>${each.name}</span><small>${TASKS[each.task].title} · ${counted(each.pictures, "picture")}</small></a>`)}</div>`) : nothing}
    ${panel("teach-tasks", sets.length ? "Or begin something new" : "What should the camera check?", html`
      <div>${Object.entries(TASKS).map(([task, { title, about, needs }]) => html`
        <button ?disabled=${job.busy} @click=${begin(task)}><b>${title}</b><span>${about}</span><small>${needs}</small></button>`)}</div>
      <label class="field"><span class="dim">A name for these pictures, if you like</span>
        <input maxlength="60" placeholder="Such as the article" .value=${name} @input=${(event) => { name = event.target.value; }}></label>
      ${job.problem ? alarm(job.problem) : nothing}`)}`;
}

function isInView(selector) {
  const box = document.querySelector(selector)?.getBoundingClientRect();
  return box && box.bottom > 0 && box.top < innerHeight;
}

function workplace(name, station, redraw, signal) {
  // What the parts of the screen share. `set` and `line` are the server's latest word on the pictures and the station.
  const shared = { name, station, redraw, signal, set: null, line: null, refresh };
  let refusal, asked = 0, shown = 0;

  async function refresh() {
    const turn = ++asked;
    try {
      const before = shared.set;
      const set = await get("teach/set", { set: name, known: before?.revision });
      if (turn < shown) return;
      const isFinished = shared.set?.training.running && set.training.run === shared.set.training.running.run;
      const wasWatched = isFinished && isInView(".teach-train");
      [shown, refusal, shared.set] = [turn, null, { ...set, pictures: set.pictures ?? before.pictures }];
      if (wasWatched && !signal.aborted) {
        redraw();
        document.querySelector(".teach-result").scrollIntoView({ block: "nearest" });
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusal = error.message;
    }
    redraw();
  }
  repeat(refresh, PAUSE, signal);
  if (station) {
    repeat(async () => {
      shared.line = await get("teach/station", { set: name, station }, 60).catch((error) => ({ problem: error.message }));
      redraw();
    }, STATION_PAUSE, signal);
  }

  const [adding, pictures, training] = [adder(shared), gallery(shared), trainer(shared)];
  const models = station && deployment(station, redraw, signal);

  return () => {
    if (refusal || !shared.set) return refusal ? alarm(refusal) : nothing;
    const { result, run, running } = shared.set.training;
    const offer = result && !running && {
      model: result.model,
      basedOn: result.like ?? "",
      caution: result.fitness === "unfit" && "Training found this model not fit for the line.",
      send: (order) => post("teach/send", { set: name, run, order }, PATIENCE_SECONDS),
    };
    const isLive = result && models?.state?.seen.live === result.model;
    return html`<div class="teach">
      <div>${adding()}${pictures.view()}</div>
      <div>
        ${training()}
        ${result && !running ? resultPanel(shared, pictures.enlarge) : nothing}
        ${models ? models.view(offer || null) : result ? alarm("Choose a station at the top, to put the model on it.") : nothing}
        ${isLive ? html`<div class="buttons">
          <a class="button primary" href=${address("#setup", { station })}>Judge a picture</a>
          <a class="button" href=${address("#station", { station })}>Watch ${station}</a></div>` : nothing}
      </div>
    </div>`;
  };
}
