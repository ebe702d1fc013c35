"use strict";

const STATUS_MS = 1000;
const MAP_EVERY = 3;
const ACRE_HA = 0.40468564224;
const POUND_KG = 0.45359237;
// From pale to dark, so that the order shows in glare and to colour-blind eyes.
const RAMP = [[255, 221, 92], [176, 212, 84], [74, 174, 96], [22, 122, 108], [20, 62, 104]];
const SHADES = 24;
const FLAG_COLOUR = "#e6007e";
const IDLE = { header_up: "Header up", zero_yield: "No grain", no_yield: "No yield", road: "Travelling" };

const element = (id) => document.getElementById(id);
let useUsUnits = localStorage.getItem("units") === "us";
let latest = null;
let points = new Float32Array(); // east, north, kg/ha, flagged

function units(field) {
  if (!useUsUnits) return { mass: "t", kg: 1000, area: "ha", ha: 1, digits: 1 };
  const [mass, kg] = field.bushel_kg ? ["bu", field.bushel_kg] : ["lb", POUND_KG];
  return { mass, kg, area: "ac", ha: ACRE_HA, digits: 0 };
}

function show(id, value, divisor, digits) {
  const style = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  element(id).textContent = value === null ? "–" : (value / divisor).toLocaleString([], style);
}

function showAlerts(alerts, state, mood) {
  const list = element("alerts");
  if (list.textContent !== alerts.join("")) {
    const item = (textContent) => Object.assign(document.createElement("li"), { textContent });
    list.replaceChildren(...alerts.map(item));
  }
  Object.assign(element("state"), { textContent: state, className: mood });
}

function showStatus({ field, counts, alerts, flag }) {
  const unit = units(field);
  const texts = Object.values(alerts);
  if (texts.length) showAlerts(texts, "Check", "bad");
  else if (field.now_kg_ha !== null) showAlerts([], "Cutting", "");
  else showAlerts([], IDLE[flag] ?? "Waiting", "idle");
  if (field.mean_kg_ha !== null) {
    element("name").textContent = field.name ?? "This field";
    const basis = field.basis === "as-logged" ? "as logged" : field.basis;
    element("crop").textContent = [field.crop, basis].filter(Boolean).join(", ");
  }
  show("now", field.now_kg_ha, unit.kg / unit.ha, unit.digits);
  show("mean", field.mean_kg_ha, unit.kg / unit.ha, unit.digits);
  show("area", field.area_ha, unit.ha, field.area_ha < 100 * unit.ha ? 1 : 0);
  show("mass", field.mass_kg, unit.kg, field.mass_kg < 100 * unit.kg ? 1 : 0);
  show("flagged", field.flagged_pct, 1, 1);
  for (const rate of document.querySelectorAll(".rate")) rate.textContent = `${unit.mass}/${unit.area}`;
  element("area-unit").textContent = unit.area;
  element("mass-unit").textContent = unit.mass;
  element("units").textContent = useUsUnits ? "Metric" : "US units";
  const damaged = counts.undecoded ? `, ${counts.undecoded.toLocaleString()} damaged` : "";
  element("counts").textContent =
    `${(counts.records ?? 0).toLocaleString()} records${damaged} since the last start. Provisional until finalized.`;
}

function colour(share) {
  const place = Math.min(Math.max(share, 0), 0.999) * (RAMP.length - 1);
  const [from, to] = RAMP.slice(Math.floor(place));
  return `rgb(${from.map((value, i) => Math.round(value + (to[i] - value) * (place % 1)))})`;
}

function sortedColumn(offset) {
  return points.filter((_, i) => i % 4 === offset).sort();
}

function dots(pen, radius, fill, places) {
  pen.fillStyle = fill;
  for (const [x, y] of places) {
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
  }
}

function drawMap(field) {
  const canvas = element("map");
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  if (!points.length) return;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);

  const [easts, norths, yields] = [0, 1, 2].map(sortedColumn);
  const middle = (values) => (values[0] + values.at(-1)) / 2;
  const span = (values) => Math.max(values.at(-1) - values[0], 80) + 20;
  const scale = Math.min((width - 16) / span(easts), (height - 56) / span(norths));
  const place = (east, north) => [
    width / 2 + (east - middle(easts)) * scale,
    height / 2 - 12 - (north - middle(norths)) * scale,
  ];
  const [low, high] = [0.05, 0.95].map((share) => yields[Math.floor(share * yields.length)]);
  const unit = units(field);
  show("low", low, unit.kg / unit.ha, unit.digits);
  show("high", high, unit.kg / unit.ha, unit.digits);

  const shades = Array.from({ length: SHADES + 1 }, (_, shade) => colour(shade / SHADES));
  const radius = Math.max((field.width_m ?? 8) * scale * 0.6, 1.2);
  const flagged = [];
  for (let i = 0; i < points.length; i += 4) {
    const at = place(points[i], points[i + 1]);
    const share = Math.min(Math.max((points[i + 2] - low) / (high - low || 1), 0), 1);
    if (points[i + 3] === 1) flagged.push(at);
    else dots(pen, radius, shades[Math.round(share * SHADES)], [at]);
  }
  const flagRadius = Math.min(Math.max(radius * 0.45, 1.2), 4);
  dots(pen, flagRadius * 1.3, "#fff", flagged);
  dots(pen, flagRadius, FLAG_COLOUR, flagged);
  const machines = field.machines_m.map((position) => place(...position));
  for (const [size, fill] of [[11, "#fff"], [9, "#000"], [4, "#fff"]]) dots(pen, size, fill, machines);
  drawScale(pen, scale, width, height);
}

function drawScale(pen, scale, width, height) {
  const [name, metres] = useUsUnits ? ["ft", 0.3048] : ["m", 1];
  const length = [5000, 2000, 1000, 500, 200, 100, 50, 20].find((n) => n * metres * scale < width / 3) ?? 10;
  pen.fillStyle = getComputedStyle(document.body).color;
  pen.font = "700 14px system-ui, sans-serif";
  pen.fillRect(12, height - 18, length * metres * scale, 4);
  pen.fillText(`${length} ${name}`, 18 + length * metres * scale, height - 11);
  pen.fillText("N ↑", width - 38, height - 11);
}

function redraw() {
  if (!latest) return;
  showStatus(latest);
  drawMap(latest.field);
}

async function ask(path) {
  const giveUp = new AbortController();
  setTimeout(() => giveUp.abort(), 5000);
  return fetch(path, { signal: giveUp.signal });
}

async function poll(round) {
  try {
    latest = await (await ask("status.json")).json();
    showStatus(latest);
    if (round % MAP_EVERY === 0 || !points.length) {
      points = new Float32Array(await (await ask("map.bin")).arrayBuffer());
      drawMap(latest.field);
    }
    document.body.className = "";
  } catch {
    showAlerts(["No connection to the box. Check the Wi-Fi and the box's power."], "Offline", "bad");
    document.body.className = "stale";
  }
  setTimeout(poll, STATUS_MS, round + 1);
}

element("ramp").style.background = `linear-gradient(to right, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
element("units").onclick = () => {
  useUsUnits = !useUsUnits;
  localStorage.setItem("units", useUsUnits ? "us" : "metric");
  redraw();
};
new ResizeObserver(() => latest && drawMap(latest.field)).observe(element("map"));
poll(0);
