// Shows one moment of a scene in every panel. All the numbers come from scenes.py.

const HAS_WEBGL = Boolean(document.createElement("canvas").getContext("webgl"));

// The last frame that has been reached by this step.
const frameAt = (steps, step) => Math.max(steps.findLastIndex((one) => one <= step), 0);

function cut(mark, from, to, changes = {}) {
  const [x, y, z] = [mark.x, mark.y, mark.z].map((values) => values?.slice(from, to));
  return { ...mark, x, y, z, ...changes };
}

// Each path up to its frame with a dot at its head, over a faint trace of what is to come.
function soFar(marks, frames, isNamed) {
  let run = 0;
  return marks.flatMap((mark) => {
    if (mark.kind !== "path") return [mark];
    const frame = frames[run++];
    return [
      cut(mark, frame, undefined, { label: "", opacity: 0.16 }),
      cut(mark, 0, frame + 1, isNamed ? {} : { label: "" }),
      cut(mark, frame, frame + 1, { kind: "spot", label: "" }),
    ];
  });
}

function showView({ pose }, frame) {
  const { part, marks } = descent.moving;
  const restored = (counts) =>
    Array.isArray(counts) ? counts.map(restored) : Float64Array.from(counts, (count) => pose.origin + pose.unit * count);
  const moved = marks.map((mark, at) => ({ ...mark, [part]: restored(pose.counts[frame][at]) }));
  const note = `${descent.view.note} ${pose.is_off_chart[frame] ? "The fit is off the chart at this step." : ""}`;
  return draw("view", { ...descent.view, note, marks: [...descent.view.marks, ...moved] });
}

function solidTrace(mark, chart, ceiling) {
  const within = (value, [low, high]) => low <= value && value <= high;
  const shown = (at) => within(mark.x[at], chart.x.span) && within(mark.y[at], chart.y.span) && mark.z[at] <= ceiling;
  const [x, y, z] = [mark.x, mark.y, mark.z].map((values) => Array.from(values, (value, at) => (shown(at) ? value : null)));
  const isPath = mark.kind === "path";
  return {
    type: "scatter3d", x, y, z, mode: isPath ? "lines+markers" : "markers", hoverinfo: "skip",
    line: { color: mark.colour, width: 4 },
    marker: { color: mark.colour, size: isPath ? 2 : 5, symbol: mark.symbol === "diamond" ? "diamond" : "circle" },
  };
}

function eye() {
  const angle = (byId("turn").value * Math.PI) / 180;
  return { x: 1.75 * Math.cos(angle), y: 1.75 * Math.sin(angle), z: 1.15 };
}

function showSurface(atlas, { chart, heights }, scene, frames) {
  byId("surface").hidden = !heights;
  if (!heights) return;
  const [relief, least] = chart.marks;
  const minimum = { ...least, z: [atlas.floor], symbol: "diamond" };
  const note = HAS_WEBGL ? "" : "This browser has no WebGL, which the surface needs.";
  const plot = caption("surface", { ...chart, title: "The cost surface", note, marks: [minimum] });
  if (!HAS_WEBGL) return;
  const paths = scene.marks.filter((mark) => mark.kind === "path").flatMap((mark, run) => {
    const lifted = { ...mark, z: scene.heights[run] };
    return [cut(lifted, 0, frames[run] + 1), cut(lifted, frames[run], frames[run] + 1, { kind: "spot" })];
  });
  const ceiling = Math.max(...heights.map((row) => Math.max(...row)));
  const quiet = { highlight: false };
  const ground = {
    type: "surface", x: relief.x, y: relief.y, z: heights, surfacecolor: relief.z, colorscale: RELIEF, cmin: 0, cmax: 1.5,
    showscale: false, opacity: 0.75, hoverinfo: "skip", lighting: { ambient: 0.85, diffuse: 0.25, specular: 0 },
    contours: { x: quiet, y: quiet, z: { ...quiet, show: true, color: "#7F9DB9", width: 1 } },
  };
  // In 3-D, Plotly reads tags but not entities, so an invisible space breaks the tags.
  const side = (label) => ({
    title: { text: shortened(label, 22).replaceAll("<", "<\u200b"), font: { size: 11, color: palette.ink } },
    tickfont: { size: 9 }, nticks: 4, gridcolor: palette.rule, zeroline: false, showspikes: false, exponentformat: "e",
  });
  const layout = {
    font: FONT, showlegend: false, margin: { l: 0, r: 0, t: 0, b: 0 },
    uirevision: byId("turn").value, // a dragged view is kept until the slider moves
    scene: {
      xaxis: side(atlas.directions[0]), yaxis: side(atlas.directions[1]), zaxis: side("cost"), hovermode: false,
      aspectmode: "manual", aspectratio: { x: 1, y: 1, z: 0.7 }, camera: { eye: eye(), center: { x: 0, y: 0, z: -0.2 } },
    },
  };
  const lying = [minimum, ...paths].map((mark) => solidTrace(mark, chart, ceiling));
  return Plotly.react(plot, [ground, ...lying], layout, CONFIG);
}

function written(value, digits = 4) {
  const rounded = Number(value.toPrecision(digits));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e6);
  return (isPlain ? String(rounded) : rounded.toExponential()).replaceAll("-", "−");
}

function showUpdate(atlas, rung, frame) {
  const { steps, costs, numbers, change } = rung.update;
  const [from, to] = steps[frame];
  const panel = byId("update");
  panel.querySelector("h3").textContent = to ? `The update from ${rung.step_name} ${from} to ${to}` : "No step to show";
  byId("change").textContent = change;
  // A name has a row of its own, so that a long one leaves the numbers their room.
  const rows = atlas.terms.flatMap((term, at) => {
    const [name, row] = [element("tr"), element("tr")];
    name.append(Object.assign(element("th", term), { colSpan: 4 }));
    row.append(...Array.from(numbers[frame][at], (value) => element("td", written(value))));
    return [name, row];
  });
  panel.querySelector("tbody").replaceChildren(...rows);
  const more = atlas.more_terms ? `And ${atlas.more_terms.toLocaleString("en")} more. ` : "";
  const [before, after] = Array.from(costs[frame], (cost) => written(cost, 6));
  byId("update-cost").textContent = `${more}The cost goes from ${before} to ${after}.`;
}

// In a race, `scene` has every optimizer and `rung` is the one that the curve and the update follow.
function showMoment(atlas, rung, scene, step) {
  const frames = scene.steps.map((steps) => frameAt(steps, step));
  const ownFrame = frameAt(rung.scene.steps[0], step);
  const map = atlas.maps[Math.max(...scene.zooms.map((zooms, run) => zooms[frames[run]]))];
  const isAlone = scene === rung.scene; // a race is named once, in its standings
  const [ground, minimum] = map.chart.marks;
  showUpdate(atlas, rung, ownFrame);
  const [cost, gap] = scene.history.map((chart) => ({ ...chart, note: "", marks: soFar(chart.marks, frames, false) }));
  return Promise.all([
    showView(rung, ownFrame),
    draw("contour", { ...map.chart, marks: [ground, ...soFar(scene.marks, frames, isAlone), minimum] }),
    showSurface(atlas, map, scene, frames),
    draw("cost", cost),
    draw("gap", gap),
  ]);
}
