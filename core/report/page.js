"use strict";
// Names and captions come from models and datasets, so they only ever become text nodes.
const runs = JSON.parse(document.getElementById("runs").textContent);
const COLOURS = ["#2f7ed8", "#e0701a", "#2a9d5c", "#cf3f5b", "#8b62cc", "#96713c", "#d05fb4", "#23a3ad"];
const SPEED = ["samples_per_second", "data_wait"];
const PLAIN = ["epoch", "elapsed"]; // figures that make no curve worth a look
const BOX = { width: 380, height: 190, left: 52, right: 368, top: 8, bottom: 170 };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (text) => html("span", { class: "note" }, text);
const unique = (items) => [...new Set(items)];

// ---- Numbers ----

function figure(value, digits = 4) {
  if (typeof value !== "number") return value ?? "";
  const rounded = Number(value.toPrecision(digits)), size = Math.abs(rounded);
  return size && (size < 1e-3 || size >= 1e6) ? rounded.toExponential().replace("+", "") : String(rounded);
}

function scaled(value, units) {
  const power = Math.max(0, Math.min(Math.floor(Math.log10(value || 1) / 3), units.length - 1));
  return Number((value / 1000 ** power).toPrecision(4)) + units[power];
}
const bytes = (value) => scaled(value, [" B", " kB", " MB", " GB", " TB"]);
const count = (value) => value.toLocaleString("en");

function duration(seconds) {
  if (seconds < 60) return `${figure(seconds, 2)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function ticks(low, high, finest = 0) {
  const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(finest, power * [1, 2, 5, 10].find((factor) => power * factor >= rough));
  const first = Math.ceil(low / gap);
  return Array.from({ length: 7 }, (_, i) => (first + i) * gap).filter((tick) => tick <= high + gap / 1e6);
}

// ---- Charts. A line is a run and one of its curves; a point is [step, mean, least, most] ----

function valueAxis(points, isLog) {
  const place = isLog ? Math.log10 : (value) => value;
  let low = Infinity, high = -Infinity;
  for (const point of points)
    for (const value of point.slice(1).map(place).filter(Number.isFinite)) {
      low = Math.min(low, value);
      high = Math.max(high, value);
    }
  if (low > high) [low, high] = [0, 1];
  const margin = (high - low) * 0.04 || Math.abs(high) * 0.1 || 1;
  [low, high] = [low - margin, high + margin];
  const marks = isLog && high - low > 2 ? ticks(low, high, 1).map((tick) => 10 ** tick)
    : isLog ? ticks(low, high).map((tick) => Number((10 ** tick).toPrecision(high - low > 0.2 ? 2 : 5)))
    : ticks(low, high);
  const y = (value) => BOX.bottom - ((place(value) - low) / (high - low)) * (BOX.bottom - BOX.top);
  return { marks, y: (value) => Math.max(BOX.top, Math.min(BOX.bottom, y(value) || BOX.bottom)) };
}

function drawLine({ run, curve }, x, y) {
  const at = (column) => (point) => `${x(point[0]).toFixed(1)},${y(point[column] ?? point[1]).toFixed(1)}`;
  const { points } = curve, band = [...points.map(at(2)), ...points.map(at(3)).reverse()];
  return svg("g", { fill: run.colour },
    run.resumes.map((step) => svg("path", { class: "mark", d: `M${x(step)} ${BOX.top}V${BOX.bottom}` })),
    svg("polygon", { points: band.join(" "), opacity: 0.18 }),
    svg("polyline", { points: points.map(at(1)).join(" "), fill: "none", stroke: run.colour, "stroke-width": 1.3 }),
    points.length > 40 ? [] : points.map((point) => svg("circle", { cx: x(point[0]), cy: y(point[1]), r: 2 })));
}

function drawPlot(lines, lastStep, format, isLog) {
  const { marks, y } = valueAxis(lines.flatMap((line) => line.curve.points), isLog);
  const x = (step) => BOX.left + (step / lastStep) * (BOX.right - BOX.left);
  return [
    ...marks.flatMap((mark) => [
      svg("path", { class: "rule", d: `M${BOX.left} ${y(mark)}H${BOX.right}` }),
      svg("text", { x: BOX.left - 5, y: y(mark) + 3, "text-anchor": "end" }, format(mark, 5)),
    ]),
    ...ticks(0, lastStep, 1).map((step) =>
      svg("text", { x: x(step), y: BOX.bottom + 14, "text-anchor": "middle" }, scaled(step, ["", "k", "M", "G"]))),
    ...lines.map((line) => drawLine(line, x, y)),
  ];
}

// The values nearest to a step, or without one the last.
function readout(lines, format, step) {
  return lines.map(({ run, curve }) => {
    const nearer = (a, b) => (Math.abs(b[0] - step) < Math.abs(a[0] - step) ? b : a);
    const point = step === undefined || !curve.points.length ? null : curve.points.reduce(nearer);
    const text = point ? `${format(point[1])} at ${count(point[0])}` : `last ${format(curve.last)}`;
    return html("span", { class: "key", style: `color:${run.colour}` },
      runs.length > 1 ? `${run.name}: ` : "", text, curve.notFinite ? ` (${curve.notFinite} not finite)` : "");
  });
}

function chart(kind, name) {
  const lines = runs.map((run) => ({ run, curve: run.curve(name, kind) })).filter((line) => line.curve);
  const lastStep = Math.max(1, ...lines.map((line) => line.run.steps));
  const format = kind === "memory" ? bytes : figure;
  const plot = svg("svg", { viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": name });
  const legend = html("div", {}), isLog = html("input", { type: "checkbox" });
  const show = (step) => legend.replaceChildren(...readout(lines, format, step));
  isLog.onchange = () => plot.replaceChildren(...drawPlot(lines, lastStep, format, isLog.checked));
  plot.onpointermove = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    show((lastStep * (((event.clientX - left) / width) * BOX.width - BOX.left)) / (BOX.right - BOX.left));
  };
  plot.onpointerleave = () => show();
  isLog.onchange();
  show();
  const title = html("header", {}, html("span", {}, name), html("label", { class: "note" }, isLog, "log"));
  return html("figure", { class: "chart" }, title, plot, legend);
}

const curveNames = (kind) =>
  unique(runs.flatMap((run) => run.curves.filter((curve) => curve.kind === kind).map((curve) => curve.name)));

// ---- Samples ----

function showExhibit(exhibit) {
  if (!exhibit.file) return [html("pre", {}, exhibit.text)];
  const zoom = Math.max(1, Math.floor(300 / exhibit.width));
  const picture = exhibit.picture
    ? html("img", { src: exhibit.picture, alt: exhibit.name, width: exhibit.width * zoom, class: zoom > 1 ? "enlarged" : "" })
    : html("p", { class: "note" }, `Not in this page: ${exhibit.file}`);
  return [picture, html("figcaption", {}, exhibit.text)];
}

function gallery(run, name) {
  const exhibits = run.exhibits.filter((exhibit) => exhibit.name === name).reverse();
  if (!exhibits.length) return null;
  const last = exhibits.length - 1, step = note(""), shown = html("div", {});
  const slider = html("input", { type: "range", max: last, value: last, "aria-label": "step" });
  slider.oninput = () => {
    step.textContent = `step ${count(exhibits[slider.value].step)}`;
    shown.replaceChildren(...showExhibit(exhibits[slider.value]));
  };
  slider.oninput();
  const title = html("header", {}, html("span", {}, runs.length > 1 ? `${run.name}: ` : "", name), step);
  return html("figure", { class: exhibits[last].width > 800 ? "wide" : "" }, title, shown, last ? slider : null);
}

// ---- Tables. A row is a label and a function from a run to its cell ----

function table(rows) {
  const head = html("tr", {}, html("th", {}), runs.map((run) => html("th", { style: `color:${run.colour}` }, run.name)));
  const body = rows.map(([label, cell]) => html("tr", {}, html("th", {}, label), runs.map((run) => html("td", {}, cell(run)))));
  return html("div", { class: "scroll" }, html("table", {}, runs.length > 1 ? head : null, body));
}

function summary(validated) {
  const of = (name, kind, describe) => (run) => (run.curve(name, kind) ? describe(run.curve(name, kind)) : "");
  const last = (name) => [`last ${name}`, of(name, "scalar", (curve) => figure(curve.last))];
  const median = ({ points }) => points.map((point) => point[1]).sort((a, b) => a - b)[points.length >> 1];
  const peak = ({ points }) => bytes(Math.max(...points.map((point) => point.at(-1))));
  return table([
    ["state", (run) => `${run.outcome}, at step ${count(run.steps)} of ${count(run.total_steps)}`],
    ["model", (run) => `${run.settings.get("model.plugin") ?? ""} on ${run.device}${run.ranks > 1 ? `, ${run.ranks} ranks` : ""}`],
    ["began", (run) => `${new Date(run.began * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`],
    ["training time", of("elapsed", "scalar", (curve) => duration(curve.last))],
    ...["loss", ...validated].map(last),
    ["samples a second, median", of("samples_per_second", "scalar", (curve) => figure(median(curve)))],
    ["planned peak on the device", (run) => bytes(run.planned_bytes)],
    ["peak seen on the host", of("memory", "memory", peak)],
  ]);
}

function configuration() {
  const rows = unique(runs.flatMap((run) => [...run.settings.keys()]))
    .map((key) => [key, (run) => run.settings.get(key) ?? "(unset)"]);
  const differences = rows.filter(([key, cell]) => key !== "output" && unique(runs.map(cell)).length > 1);
  return [
    runs.length > 1 ? html("section", { id: "differences" }, html("h2", {}, "Differences in the config"),
      differences.length ? table(differences) : note("None.")) : null,
    html("details", runs.length > 1 ? {} : { open: "" }, html("summary", {}, "Config"), table(rows)),
  ];
}

// ---- The page ----

function section(title, remark, figures) {
  return figures.length ? html("section", {}, html("h2", {}, title, " ", note(remark)), html("div", { class: "grid" }, figures)) : null;
}

// There may be thousands, so they are drawn when they are asked for.
function tensors() {
  const names = curveNames("tensor").sort(), grid = html("div", { class: "grid" });
  const title = html("summary", {}, "Parameters and gradients ", note("root mean square, between the extremes"));
  const details = html("details", { id: "tensors" }, title, grid);
  details.ontoggle = () => grid.firstChild || grid.append(...names.map((name) => chart("tensor", name)));
  return names.length ? details : null;
}

// The fewest last parts of their folders that tell the runs apart.
function nameRuns() {
  const ending = (run, parts) => run.folder.split("/").slice(-parts).join("/");
  const folders = unique(runs.map((run) => run.folder)).length;
  let parts = 1;
  while (unique(runs.map((run) => ending(run, parts))).length < folders) parts++;
  for (const run of runs) run.name = ending(run, parts);
}

nameRuns();
runs.forEach((run, index) => {
  run.colour = COLOURS[index % COLOURS.length];
  run.settings = new Map(run.config);
  run.curves = run.curves.filter((curve) => curve.points.length || curve.notFinite);
  const byName = new Map(run.curves.map((curve) => [`${curve.kind} ${curve.name}`, curve]));
  run.curve = (name, kind) => byName.get(`${kind} ${name}`);
});
const scalars = curveNames("scalar"), validated = scalars.filter((name) => name.startsWith("val_"));
const isZero = (curve) => !curve || (!curve.notFinite && curve.points.every((point) => point.length === 2 && !point[1]));
const isIdle = (name) => runs.every((run) => isZero(run.curve(name, "scalar")));
const hasOneRate = runs.every((run) => `${run.curve("lr", "scalar")?.points}` === `${run.curve("min_lr", "scalar")?.points}`);
const elsewhere = [...validated, ...SPEED, ...PLAIN, ...(hasOneRate ? ["min_lr"] : [])];
const trained = scalars.filter((name) => !elsewhere.includes(name) && (name === "loss" || !isIdle(name)));
const charts = (kind, names) => names.map((name) => chart(kind, name));
const samples = unique(runs.flatMap((run) => run.exhibits.map((exhibit) => exhibit.name)));
document.title = runs.map((run) => run.name).join(", ");
fill(document.querySelector("main"), {}, [
  html("h1", {}, document.title),
  summary(validated),
  section("Training", "by step; a band spans the values that a point stands for, and a dashed line is a resume", charts("scalar", trained)),
  section("Validation", "", charts("scalar", validated)),
  section("Samples", "", samples.flatMap((name) => runs.map((run) => gallery(run, name))).filter(Boolean)),
  section("Throughput and memory", "", [...charts("scalar", scalars.filter((name) => SPEED.includes(name))), ...charts("memory", curveNames("memory"))]),
  tensors(),
  configuration(),
]);
