// Draws a field's 10 m map on a canvas, with the machines and a scale bar.

import { units } from "./shared.js";

const PIXEL_M = 10;
const FOLLOW_M = 250; // The view widens to show a machine this far outside the field.
const NO_CLASS = 255;
const FONT = "700 14px system-ui, sans-serif";
const LONGEST_NAME = 24;

/** The server's colour classes as an image with one dot for each 10 m pixel. */
export function paint({ rows, columns, classes, colours }) {
  const image = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  const pen = image.getContext("2d");
  const rgba = colours.map((hex) => [1, 3, 5].map((at) => parseInt(hex.substr(at, 2), 16)).concat(255));
  const dots = pen.createImageData(columns, rows);
  const bytes = atob(classes);
  for (let i = 0; i < bytes.length; i++) {
    if (bytes.charCodeAt(i) !== NO_CLASS) dots.data.set(rgba[bytes.charCodeAt(i)], 4 * i);
  }
  pen.putImageData(dots, 0, 0);
  return image;
}

/** The machines' `east_m` and `north_m` are in the map's own zone. */
export function drawMap(canvas, map, machines) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  if (!map) return;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);

  // From here on, metres right of and down from the map's corner.
  const size = [map.columns * PIXEL_M, map.rows * PIXEL_M];
  const near = machines
    .map((machine) => ({ ...machine, place: [machine.east_m - map.west_m, map.north_m - machine.north_m] }))
    .filter(({ place }) => place.every((at, axis) => at > -FOLLOW_M && at < size[axis] + FOLLOW_M));
  const bounds = [0, 1].map((axis) => {
    const values = [0, size[axis], ...near.map(({ place }) => place[axis])];
    return [Math.min(...values), Math.max(...values)];
  });
  const span = ([low, high]) => Math.max(high - low, 100);
  const scale = Math.min((width - 32) / span(bounds[0]), (height - 52) / span(bounds[1]));
  const middle = [width / 2, height / 2 - 10];
  const onCanvas = (place) =>
    place.map((at, axis) => middle[axis] + (at - (bounds[axis][0] + bounds[axis][1]) / 2) * scale);

  pen.imageSmoothingEnabled = PIXEL_M * scale * devicePixelRatio < 1;
  pen.drawImage(map.image, ...onCanvas([0, 0]), size[0] * scale, size[1] * scale);
  pen.font = FONT;
  pen.lineJoin = "round";
  near.sort((one, other) => one.is_own - other.is_own); // One's own is drawn last, on top.
  const labels = [];
  for (const machine of machines.length > 1 ? near : []) labels.push(drawName(pen, machine, onCanvas(machine.place), width, labels));
  for (const machine of near) drawMachine(pen, machine, onCanvas(machine.place), map.mark_colour);
  drawScale(pen, scale, width, height);
}

/** One's own machine is a large arrow in the mark's colour. Others are white, or grey when silent. */
function drawMachine(pen, { is_own: isOwn, heading_deg: headingDeg, isRecent }, [x, y], ownColour) {
  const size = isOwn ? 14 : 10;
  pen.save();
  pen.translate(x, y);
  pen.beginPath();
  if (headingDeg === null) pen.arc(0, 0, 0.6 * size, 0, 2 * Math.PI);
  else {
    pen.rotate((headingDeg * Math.PI) / 180);
    for (const [right, down] of [[0, -1], [0.7, 0.8], [0, 0.4], [-0.7, 0.8]]) pen.lineTo(right * size, down * size);
    pen.closePath();
  }
  for (const [strokeStyle, lineWidth] of isOwn ? [["#000", 8], ["#fff", 4]] : [["#000", 4]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  }
  pen.fillStyle = isOwn ? ownColour : isRecent ? "#fff" : "#999";
  pen.fill();
  pen.restore();
}

/** Writes the name beside its machine, below any `earlier` name in its way, and returns its box. */
function drawName(pen, machine, [x, y], width, earlier) {
  const name = machine.name ?? "";
  const text = name.length > LONGEST_NAME ? `…${name.slice(1 - LONGEST_NAME)}` : name;
  const length = pen.measureText(text).width;
  const box = { left: x + 20 + length < width ? x + 18 : Math.max(x - 18 - length, 2), length, y: y + 5 };
  const overlaps = (other) => Math.abs(other.y - box.y) < 16 && other.left < box.left + length && box.left < other.left + other.length;
  while (earlier.some(overlaps)) box.y += 4;
  Object.assign(pen, { strokeStyle: "#000", lineWidth: 4, fillStyle: "#fff" });
  pen.strokeText(text, box.left, box.y);
  pen.fillText(text, box.left, box.y);
  return box;
}

function drawScale(pen, scale, width, height) {
  const { length: name, m: metres } = units({});
  const length = [5000, 2000, 1000, 500, 200, 100, 50, 20].find((n) => n * metres * scale < width / 3) ?? 10;
  pen.fillStyle = "#000"; // Uncut ground is light in both themes.
  pen.fillRect(12, height - 18, length * metres * scale, 4);
  pen.fillText(`${length} ${name}`, 18 + length * metres * scale, height - 11);
  pen.fillText("N ↑", width - 38, height - 11);
}
