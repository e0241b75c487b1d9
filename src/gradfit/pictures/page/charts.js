// Draws the charts of chart.py with Plotly, as drawing.py does with Matplotlib.

const DAY = 86400000;
const AXIS_LINE = "#B8BFC6";
const CONFIG = { displayModeBar: false, responsive: true, scrollZoom: false };
const FONT = { family: getComputedStyle(document.body).fontFamily, size: 11, color: palette.muted };
const RELIEF = palette.relief.map((colour, at) => [at / (palette.relief.length - 1), colour]);
const GLYPHS = {
  circle: "●", "circle-open": "○", square: "■", "triangle-up": "▲", diamond: "◆",
  "triangle-down": "▼", cross: "✚", x: "✖", star: "★",
};

const byId = (id) => document.getElementById(id);

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function shortened(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

// Plotly reads tags and entities in its labels.
function literal(text, most = 48) {
  return shortened(text, most).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function faded(colour, opacity) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return `rgba(${red},${green},${blue},${opacity})`;
}

const onAxis = (values, axis) => (axis.kind === "date" ? Array.from(values, (days) => days * DAY) : values);

function traceOf(mark, chart) {
  const [x, y] = [onAxis(mark.x, chart.x), onAxis(mark.y, chart.y)];
  const { colour: color, symbol, dash, opacity } = mark;
  const scatter = { type: "scatter", x, y, opacity, hoverinfo: "x+y" };
  const contour = { type: "contour", x, y, z: mark.z, showscale: false, hoverinfo: "skip", autocontour: false };
  switch (mark.kind) {
    case "points": {
      const size = x.length < 30 ? 9 : x.length < 1000 ? 6 : 4;
      return { ...scatter, mode: "markers", opacity: 1, marker: { color, symbol, size, opacity } };
    }
    case "line":
      return { ...scatter, mode: "lines", line: { color, dash, width: dash === "solid" ? 2.6 : 1.3 } };
    case "path":
      return { ...scatter, mode: "lines+markers", line: { color, dash, width: 1.7 }, marker: { color, symbol, size: 5 } };
    case "spot": {
      const line = { color: "white", width: symbol === "circle-open" ? 1.5 : 0.8 };
      return { ...scatter, mode: "markers", marker: { color, symbol, line, size: symbol === "star" ? 14 : 11 } };
    }
    case "band": {
      const outline = { x: [...x, ...[...x].reverse()], y: [...y, ...[...mark.z].reverse()] };
      const fillcolor = faded(color, opacity);
      return { type: "scatter", ...outline, mode: "none", fill: "toself", fillcolor, hoverinfo: "skip" };
    }
    case "region":
      return {
        ...contour, contours: { type: "constraint", operation: "<", value: 0 },
        fillcolor: faded(color, opacity), line: { color: palette.ink, width: 1.1, smoothing: 0 },
      };
    case "relief": {
      const size = 1 / palette.n_levels;
      const contours = { start: size, end: 1 - size / 2, size };
      return { ...contour, contours, colorscale: RELIEF, line: { color: "white", width: 0.9 } };
    }
  }
}

function axisOf(axis, hasGrid) {
  const span = axis.span && onAxis(axis.span, axis);
  return {
    title: { text: literal(axis.label), font: { size: 12, color: palette.ink }, standoff: 6 },
    type: axis.kind === "count" ? "linear" : axis.kind,
    ...(span ? { range: axis.kind === "log" ? span.map(Math.log10) : [...span] } : { autorange: true }),
    ...(axis.names.length && { tickvals: [...axis.names.keys()], ticktext: axis.names.map((name) => literal(name, 16)) }),
    ...(axis.kind === "count" && span && span[1] < 7 && { dtick: 1 }),
    showgrid: hasGrid, gridcolor: palette.rule, zeroline: false, showline: true, linecolor: AXIS_LINE,
    ticks: "outside", ticklen: 3, tickcolor: AXIS_LINE, exponentformat: "power", automargin: true,
    minorloglabels: "complete",
    fixedrange: true, // so that a finger on a chart still scrolls the page
  };
}

function keyOf(mark) {
  const key = element("span", ["line", "band"].includes(mark.kind) ? "" : GLYPHS[mark.symbol], `key ${mark.kind}`);
  key.style.color = mark.colour;
  if (mark.kind === "line") key.style.borderTop = `2px ${mark.dash === "solid" ? "solid" : "dashed"}`;
  if (mark.kind === "band") key.style.background = faded(mark.colour, mark.opacity * 1.3);
  return key;
}

function legendEntry(mark, text = mark.label) {
  const entry = element("li");
  entry.append(keyOf(mark), text);
  return entry;
}

// Titles, legends and notes are page text, which wraps on a phone and reaches a screen reader.
function caption(id, chart) {
  const figure = byId(id);
  figure.querySelector("h3").textContent = chart.title;
  figure.querySelector(".note").textContent = chart.note;
  const named = chart.marks.filter((mark) => mark.label);
  figure.querySelector(".legend").replaceChildren(...named.map((mark) => legendEntry(mark)));
  const plot = figure.querySelector(".plot");
  plot.setAttribute("aria-label", `${chart.title}: ${chart.y.label} against ${chart.x.label}`);
  return plot;
}

function draw(id, chart) {
  const hasGrid = !chart.marks.some((mark) => ["relief", "region"].includes(mark.kind));
  const layout = {
    font: FONT, showlegend: false, margin: { l: 58, r: 8, t: 6, b: 42 }, hovermode: "closest",
    xaxis: axisOf(chart.x, hasGrid), yaxis: axisOf(chart.y, hasGrid),
  };
  return Plotly.react(caption(id, chart), chart.marks.map((mark) => traceOf(mark, chart)), layout, CONFIG);
}
