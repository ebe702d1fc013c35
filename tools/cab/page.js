import { drawMap, paint } from "./map.js";
import { connectSeat, showSeat } from "./seat.js";
import { agoText, element, fill, make, number, row, setText, units, usesUsUnits, widthText } from "./shared.js";

const POLL_MS = 1000;
const FAILURE_SHOWN_MS = 10000;
const RECENT_S = 15; // A machine or a box that was heard from longer ago is out of contact.
const IDLE = { header_up: "Header up", zero_yield: "No grain", no_yield: "No yield", road: "Travelling" };
const DELAY_NOTES = {
  null: "The delay is learnt from adjoining passes.",
  "first passes": "The delay is a first estimate.",
  "last field": "The delay is the last field's.",
};

let latest = null; // the last status that came
let isOnline = true;
let chosenId = null; // a field picked from the list; otherwise the one under way is shown
let failure = null; // why the last tap was not saved
let changes = 0; // counts the saved changes, each of which outdates the status that is under way
const maps = new Map(); // by field id

function figures(field) {
  const unit = units(field);
  const amount = (value, per) => number(value === null ? null : value / per, value < 100 * per ? 1 : 0);
  const rate = (kgHa) => number(kgHa === null ? null : (kgHa / unit.kg) * unit.ha, unit.digits);
  return {
    unit,
    rate,
    per: `${unit.mass}/${unit.area}`,
    area: amount(field.area_ha, unit.ha),
    mass: amount(field.mass_kg, unit.kg),
  };
}

const shownField = () => latest.fields.find((field) => field.id === chosenId) ?? latest.field;
const hasReplayEnded = () => latest?.state === "replayed";

/** The alerts, the word for the state, and its colour. */
function state() {
  if (hasReplayEnded()) return [[], "Replay ended", "idle"];
  if (latest?.state === "stopped") return [["The box was stopped."], "Stopped", "bad"];
  if (!isOnline && latest?.state === "replaying") return [["No connection to the replay."], "Offline", "bad"];
  if (!isOnline) return [["No connection to the box. Check the Wi-Fi and the box's power."], "Offline", "bad"];
  const alerts = Object.values(latest.alerts);
  if (alerts.length) return [alerts, "Check", "bad"];
  return latest.field.now_kg_ha === null ? [[], IDLE[latest.flag] ?? "Waiting", "idle"] : [[], "Cutting", ""];
}

/** Why a figure is missing or uncertain. */
function note(field) {
  if (hasReplayEnded() && !isOnline) {
    const lacking = maps.has(field.id) ? "Downloads" : "This map and the downloads";
    return `${lacking} went with the replay's server. Its --maps and --journal folders have the files.`;
  }
  const setWidth = latest.can_change ? "Set the header under Set field." : "Set --width-m.";
  if (field.id === null) {
    return latest.lacks_width
      ? `No yield or area: the monitor sends no width. ${setWidth}`
      : "The map, area and mass come with the first metres of crop.";
  }
  const loads = field.calibration?.loads;
  const notes = [
    !field.is_width_logged && `No width is sent, so the area is estimated. ${setWidth}`,
    latest.corrects ? DELAY_NOTES[field.delay_from] : "Yields are not corrected.",
    field.calibration && `Calibrated ×${number(field.calibration.factor, 2)} by ${loads} load${loads === 1 ? "" : "s"}.`,
  ];
  return notes.filter(Boolean).join(" ");
}

function showState() {
  const [alerts, word, mood] = state();
  if (failure) alerts.push(failure);
  if (element("alerts").textContent !== alerts.join("")) {
    element("alerts").replaceChildren(...alerts.map((text) => make("li", {}, text)));
  }
  Object.assign(element("state"), { textContent: word, className: mood });
  document.body.classList.toggle("unreachable", !isOnline);
  document.body.classList.toggle("stale", !isOnline && !hasReplayEnded());
  setText(element("units"), usesUsUnits() ? "Metric" : "US units");
}

function showField(field) {
  const { unit, rate, per, area, mass } = figures(field);
  const isCurrent = field.id === latest.field.id;
  const basis = field.basis === "as-logged" ? "as logged" : field.basis;
  const delayS = field.delay_s[latest.machines.find((machine) => machine.is_own)?.name] ?? Object.values(field.delay_s)[0];
  const { journal_records: records = 0, undecoded } = latest.counts;
  const waiting = field.id === null ? latest.seat?.in_force : null;
  const widthM = waiting?.width_m ?? field.width_m;
  const texts = {
    name: field.name ?? waiting?.field ?? "Waiting for the first cut",
    crop: [field.crop ?? waiting?.crop, basis, widthM && widthText(widthM)].filter(Boolean).join(", "),
    back: `Earlier field. Back to ${latest.field.name ?? "the harvest"}`,
    now: rate(isCurrent ? latest.field.now_kg_ha : null),
    mean: rate(field.mean_kg_ha),
    area,
    mass,
    "area-unit": unit.area,
    "mass-unit": unit.mass,
    delay: number(delayS ?? null, 1),
    note: note(field),
    counts: `${number(records, 0)} records${undecoded ? `, ${number(undecoded, 0)} damaged` : ""}. Provisional.`,
  };
  for (const [id, text] of Object.entries(texts)) setText(element(id), text);
  element("back").hidden = isCurrent;
  element("yields").style.setProperty("--characters", Math.max(texts.now.length, texts.mean.length, 3));
  for (const label of document.querySelectorAll(".rate")) setText(label, per);
}

function showMap(field) {
  const map = maps.get(field.id);
  const placed = field.id === latest.field.id ? latest.machines.filter((machine) => machine.east_m !== null) : [];
  drawMap(element("map"), map, placed.map((machine) => ({ ...machine, isRecent: machine.age_s < RECENT_S })));
  // While offline, the classes stay those of the unit that they were fetched in.
  const { kg, ha } = units(field);
  const style = { maximumSignificantDigits: 3, notation: "compact" };
  const label = (value) => ((value * map.kgHaPerUnit * ha) / kg).toLocaleString([], style);
  element("breaks").replaceChildren(...(map?.breaks ?? []).map((value) => make("span", {}, label(value))));
  element("ramp").replaceChildren(...(map?.colours ?? []).map(swatch));
}

function swatch(colour) {
  const made = make("i");
  made.style.background = colour;
  return made;
}

const seasonFields = () => latest.fields.filter((field) => field.in_season).reverse();

function showLists(shown) {
  const total = figures({ area_ha: seasonFields().reduce((sum, field) => sum + field.area_ha, 0), mass_kg: null });
  setText(element("season-totals"), `· ${total.area} ${total.unit.area}`);
  fill("fields", seasonFields().map((field) => fieldRow(field, field.id === shown.id)));
  fill("machines", latest.machines.length > 1 ? latest.machines.map((machine) => machineRow(machine, shown)) : []);
  fill("peers", latest.peers.map(peerRow));
}

function fieldRow(field, isShown) {
  const { unit, rate, per, area, mass } = figures(field);
  const about = `${area} ${unit.area} · ${rate(field.mean_kg_ha)} ${per} · ${mass} ${unit.mass}`;
  const save = make("a", { href: `map.tif?field=${field.id}`, download: "" }, "Save map");
  const made = row(field.name, about, [save], () => choose(field.is_current ? null : field.id));
  made.firstChild.setAttribute("aria-pressed", isShown);
  return made;
}

function machineRow({ name, is_own: isOwn, age_s: ageS }, field) {
  const delayS = field.delay_s[name];
  const about = [
    isOwn && "This box",
    ageS < RECENT_S ? "logging" : ageS !== null && `last record ${agoText(ageS)}`,
    delayS !== undefined && `delay ${number(delayS, 1)} s`,
  ];
  return row(name ?? "No name", about.filter(Boolean).join(" · "));
}

function peerRow({ url, age_s: ageS, trouble }) {
  const contact = ageS === null ? "Not reached yet" : ageS < RECENT_S ? "Up to date" : `Last copied ${agoText(ageS)}`;
  const about = trouble && !(ageS !== null && ageS < RECENT_S) ? `${contact}: ${trouble}` : contact;
  return row(url.replace("http://", ""), about);
}

function choose(id) {
  chosenId = id;
  scrollTo(0, 0);
  refresh();
}

function show() {
  showState();
  if (!latest) return;
  const field = shownField();
  showField(field);
  showSeat(latest, field, isOnline);
  showLists(field);
  showMap(field);
}

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(5000) });
  return response.ok ? response.json() : null;
}

async function fetchMap(field) {
  const { kg, ha } = units(field);
  const version = JSON.stringify([field.revision, field.mass_kg, field.area_ha, kg / ha]);
  if (field.id === null || version === maps.get(field.id)?.version) return;
  const picture = await get(`map.json?field=${field.id}&kg_ha_per_unit=${kg / ha}`);
  if (picture) maps.set(field.id, { ...picture, image: paint(picture), kgHaPerUnit: kg / ha, version });
}

function refresh() {
  show();
  if (latest && isOnline) fetchMap(shownField()).then(show, () => {});
}

async function poll() {
  try {
    const changesBefore = changes;
    const status = await get("status.json");
    isOnline = status !== null;
    if (isOnline && changes === changesBefore) latest = status;
    if (isOnline) await fetchMap(shownField());
    // A replay's server is about to go, and the page should outlast it.
    if (isOnline && hasReplayEnded()) for (const field of seasonFields()) await fetchMap(field);
  } catch {
    isOnline = false;
  }
  setTimeout(poll, POLL_MS);
  show();
}

/** Browsers grant this only to localhost and HTTPS, and end it whenever the page is hidden. */
function keepScreenOn() {
  if (document.visibilityState === "visible") navigator.wakeLock?.request("screen").catch(() => {});
}

function showChange(seat) {
  [latest.seat, failure] = [seat, null];
  changes += 1;
  show();
}

function showFailure(sentence) {
  failure = sentence;
  setTimeout(() => (failure = null), FAILURE_SHOWN_MS);
  show();
}

element("units").onclick = () => {
  localStorage.setItem("units", usesUsUnits() ? "metric" : "us");
  localStorage.removeItem("weight-unit");
  if (latest || !isOnline) refresh();
};
element("back").onclick = () => choose(null);
connectSeat(showChange, showFailure);
new ResizeObserver(() => latest && showMap(shownField())).observe(element("map"));
document.addEventListener("visibilitychange", keepScreenOn);
keepScreenOn();
poll();
