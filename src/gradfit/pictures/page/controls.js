// The controls choose one of the runs that were computed beforehand, and a moment in it.

const FRAME_MS = 130;
const SHORTEST_PLAY_MS = 2000;

// A step of Infinity keeps to the end of whichever run is chosen.
const state = { ...descent.opening, rung: 0, isRace: false, step: Infinity, timer: null };

const atlas = () => descent.units[state.units];
const ladder = () => atlas().ladders[state.optimizer];
const rung = () => (state.isRace ? ladder().find((one) => one.races) : ladder()[state.rung]);
const scene = () => (state.isRace ? atlas().race : rung().scene);
const timeline = () => scene().steps.reduce((longest, steps) => (steps.at(-1) > longest.at(-1) ? steps : longest));
const frame = () => frameAt(timeline(), state.step);
const isAtEnd = () => frame() === timeline().length - 1;

// Changes that arrive while a picture is being drawn are drawn once, afterwards.
let isStale = false;
async function redraw() {
  isStale = true;
  const section = byId("descent");
  if (section.ariaBusy === "true") return;
  section.ariaBusy = "true";
  try {
    while (isStale) {
      await new Promise(requestAnimationFrame);
      isStale = false;
      await showMoment(atlas(), rung(), scene(), timeline()[frame()]);
    }
  } finally {
    section.ariaBusy = "false";
  }
}

function showTime() {
  const steps = timeline();
  const [now, last] = [steps[frame()], steps.at(-1)].map((step) => step.toLocaleString("en"));
  byId("clock").textContent = `${rung().step_name} ${now} of ${last}`;
  Object.assign(byId("time"), { max: steps.length - 1, value: frame(), ariaValueText: byId("clock").textContent });
  return redraw();
}

function goTo(wanted) {
  const steps = timeline();
  state.step = wanted >= steps.length - 1 ? Infinity : steps[Math.max(wanted, 0)];
  return showTime();
}

function showRate() {
  const rungs = ladder();
  const { rate, tag } = rung();
  const text = rate ? `${rate}${tag && ` (${tag})`}` : "found at each step";
  byId("rate-value").textContent = text;
  Object.assign(byId("rate"), {
    max: rungs.length - 1, value: rungs.indexOf(rung()), ariaValueText: text, disabled: state.isRace || rungs.length < 2,
  });
  const marks = rungs.map((one, at) => {
    const mark = element("span", [one.rate, ...one.tag.split(" ")].join("\n"), one.tag && "tagged");
    mark.style.left = `${(100 * at) / (rungs.length - 1)}%`;
    return mark;
  });
  byId("rate-marks").replaceChildren(...(rungs.length > 1 ? marks : []));
}

function showStandings() {
  byId("standings").hidden = !state.isRace;
  if (!state.isRace) return;
  const racers = Object.values(atlas().ladders).flatMap((rungs) => rungs.filter((one) => one.races));
  const paths = scene().marks.filter((mark) => mark.kind === "path");
  const entries = paths.map((path, at) => legendEntry(path, `${racers[at].label}: ${racers[at].outcome}`));
  byId("standings").replaceChildren(...entries);
}

function showRun() {
  byId("optimizer").value = state.optimizer;
  byId(state.units).checked = true;
  Object.assign(byId("race"), { checked: state.isRace, disabled: !atlas().race || !ladder().some((one) => one.races) });
  const followed = `Each optimizer runs at its own rate. The fit and the update follow ${state.optimizer}. `;
  byId("diagnosis").textContent = (state.isRace ? followed : "") + rung().diagnosis;
  byId("diagnosis").dataset.status = rung().status;
  byId("rule").textContent = `${state.optimizer}: ${descent.rules[state.optimizer]}`;
  showRate();
  showStandings();
  return showTime();
}

// A rate means something else to another optimizer or in other units, so the slider starts afresh.
function choose(units, optimizer) {
  const { ladders, race } = descent.units[units];
  Object.assign(state, { units, optimizer: optimizer in ladders ? optimizer : "gd" });
  state.rung = ladder().findIndex((one) => one.is_first);
  state.isRace &&= Boolean(race) && ladder().some((one) => one.races);
  byId("optimizer").replaceChildren(...Object.keys(ladders).map((name) => new Option(name)));
  return showRun();
}

function pause() {
  clearTimeout(state.timer);
  state.timer = null;
  byId("play").textContent = "Play";
}

function play() {
  byId("play").textContent = "Pause";
  if (isAtEnd()) goTo(0);
  const delay = () => Math.max(FRAME_MS, Math.min(SHORTEST_PLAY_MS / timeline().length, 600));
  const advance = () => {
    goTo(frame() + 1);
    if (isAtEnd()) pause();
    else state.timer = setTimeout(advance, delay());
  };
  state.timer = setTimeout(advance, delay());
}

function stopAt(wanted) {
  pause();
  goTo(wanted);
}

byId("optimizer").onchange = ({ target }) => choose(state.units, target.value);
byId("scaled").onchange = byId("raw").onchange = ({ target }) => choose(target.value, state.optimizer);
byId("rate").oninput = ({ target }) => {
  state.rung = target.valueAsNumber;
  showRun();
};
byId("race").onchange = ({ target }) => {
  state.isRace = target.checked;
  showRun();
};
byId("play").onclick = () => (state.timer === null ? play() : pause());
byId("back").onclick = () => stopAt(frame() - 1);
byId("forward").onclick = () => stopAt(frame() + 1);
byId("time").oninput = ({ target }) => stopAt(target.valueAsNumber);
byId("turn").oninput = redraw;

await Promise.all(answers.map((chart, number) => draw(`answer-${number}`, chart)));
await choose(state.units, state.optimizer);
