// The two maps, side by side on the same ground: the records and the clean map.

import {pixelOf, recordsAt} from "./raster.js";

const REPAINT_AFTER_MS = 80;
const MARGIN = 0.25;  // Of the view, painted on each side so that panning uncovers no blank.
const PICK_PX = 8;
const DRAG_PX = 6;

export const listen = (plot, event, action) => plot.on_event(event, {execute: action});

/** Bokeh ignores a drag that starts after a pause of 300 ms, so it hears of the button only when the mouse moves on. */
export function allowSlowDrags(element) {
  let held;
  element.addEventListener("pointerdown", (event) => {
    if (!event.isTrusted || event.pointerType !== "mouse") return;
    event.stopPropagation();
    held = {target: event.composedPath()[0], down: new PointerEvent("pointerdown", event)};
  }, true);
  for (const type of ["pointermove", "pointerup"]) {
    addEventListener(type, ({clientX, clientY}) => {
      if (!held || (type === "pointermove" && Math.hypot(clientX - held.down.clientX, clientY - held.down.clientY) <= DRAG_PX)) return;
      held.target.dispatchEvent(held.down);
      held = null;
    }, true);
  }
}

class Pane {
  constructor(element, on) {
    this.ranges = {x_range: new Bokeh.Range1d({start: 0, end: 1}), y_range: new Bokeh.Range1d({start: 0, end: 1})};
    const zoom = new Bokeh.WheelZoomTool({speed: 1 / 300});
    this.tools = {move: new Bokeh.PanTool(), lasso: new Bokeh.LassoSelectTool({continuous: false})};
    this.plot = Bokeh.Plotting.figure({
      ...this.ranges, tools: [zoom, ...Object.values(this.tools)], active_scroll: zoom, active_drag: this.tools.move,
      x_axis_type: null, y_axis_type: null, toolbar_location: null, min_border: 0, outline_line_color: null,
      sizing_mode: "stretch_both", context_menu: null, background_fill_color: null, border_fill_color: null,
    });
    // Bokeh handles the pointer. Its scripts offer no public way to pass an image, so that lies beneath.
    this.canvas = element.appendChild(document.createElement("canvas"));
    const pointer = (event) => {
      const {left, top} = element.getBoundingClientRect();
      return {x: event.x, y: event.y, left: left + event.sx, top: top + event.sy};
    };
    listen(this.plot, "mousemove", (event) => on.point(element.id, pointer(event)));
    // To Bokeh, any tap within 300 ms of the last is a double tap, wherever it is.
    for (const tap of ["tap", "doubletap"]) listen(this.plot, tap, (event) => on.tap(element.id, pointer(event)));
    listen(this.plot, "mouseleave", on.leave);
    listen(this.plot, "selectiongeometry", ({final, geometry}) => final && on.lasso(geometry.x, geometry.y));
    allowSlowDrags(element);
    this.shown = Bokeh.Plotting.show(this.plot, element);
  }

  /** The rows of `pixels` run from south to north, and `x`, `y` is their south-west corner. */
  show(pixels, width, height, x, y, metresPerPx) {
    this.image = new OffscreenCanvas(width, height);
    this.image.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), width, height), 0, 0);
    this.ground = [x, y, width * metresPerPx, height * metresPerPx];
    this.draw();
  }

  draw() {
    if (!this.image) return;
    const {canvas, ranges: {x_range: x, y_range: y}} = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const across = canvas.width / (x.end - x.start), up = canvas.height / (y.end - y.start);
    const context = Object.assign(canvas.getContext("2d"), {imageSmoothingEnabled: false});
    context.setTransform(across, 0, 0, -up, -x.start * across, y.end * up);
    context.drawImage(this.image, ...this.ground);
  }
}

export class Panes {
  /** `on` has the callbacks point, tap, leave, lasso and zoom. */
  constructor(recordsElement, mapElement, on) {
    this.element = recordsElement;
    this.on = on;
    this.records = new Pane(recordsElement, on);
    this.map = new Pane(mapElement, on);
    this.ranges = this.records.ranges;
    this.shown = Promise.all([this.records.shown, this.map.shown]);
    // Each plot is a Bokeh document of its own, and documents cannot share a range.
    for (const [moved, other] of [[this.records, this.map], [this.map, this.records]]) {
      for (const [axis, range] of Object.entries(moved.ranges)) {
        range.change.connect(() => {
          other.ranges[axis].setv({start: range.start, end: range.end});
          this.frame ??= requestAnimationFrame(() => {
            this.frame = null;
            for (const pane of [this.records, this.map]) pane.draw();
          });
          clearTimeout(this.timer);
          this.timer = setTimeout(() => this.paint(), REPAINT_AFTER_MS);
        });
      }
    }
    // A metre must stay as long across as it is up.
    new ResizeObserver(() => {
      if (this.field && this.fitted === this.corner) this.fit(this.field);
      else if (this.field) this.zoom(1);
    }).observe(recordsElement);
  }

  useTool(name) {
    for (const pane of [this.records, this.map]) pane.tools[name === "lasso" ? "lasso" : "move"].active = true;
  }

  fit(field) {
    this.field = field;
    const {west, north, rows, columns, pixel} = field.grid, {clientWidth, clientHeight} = this.element;
    const metresPerPx = 1.02 * pixel * Math.max(columns / clientWidth, rows / clientHeight);
    this.look(west + columns * pixel / 2, north - rows * pixel / 2, metresPerPx);
    this.fitted = this.corner;
  }

  get corner() {
    return `${this.ranges.x_range.start} ${this.ranges.y_range.start}`;
  }

  zoom(factor) {
    const {x_range: x, y_range: y} = this.ranges;
    this.look((x.start + x.end) / 2, (y.start + y.end) / 2, this.metresPerPx / factor);
  }

  get metresPerPx() {
    return (this.ranges.x_range.end - this.ranges.x_range.start) / this.element.clientWidth;
  }

  look(x, y, metresPerPx) {
    const across = metresPerPx * this.element.clientWidth / 2, up = metresPerPx * this.element.clientHeight / 2;
    this.ranges.x_range.setv({start: x - across, end: x + across});
    this.ranges.y_range.setv({start: y - up, end: y + up});
  }

  /** `colours` holds each record's pixel value, and `rank` is as in `recordsAt`. */
  showRecords(colours, rank) {
    Object.assign(this, {colours, rank});
    this.paint();
  }

  showMap({west, north, rows, columns, pixel}, {classes, key}) {
    const palette = [...key.slice(0, -1).map(({colour}) => pixelOf(colour)), 0];  // No value is clear.
    const pixels = new Uint32Array(rows * columns);
    for (let at = 0; at < pixels.length; at++) {
      pixels[(rows - 1 - Math.floor(at / columns)) * columns + at % columns] = palette[classes[at]];
    }
    this.map.show(pixels, columns, rows, west, north - rows * pixel, pixel);
  }

  paint() {
    if (!this.colours) return;
    const {metresPerPx, colours} = this, {clientWidth, clientHeight} = this.element;
    const [beside, above] = [clientWidth, clientHeight].map((size) => Math.round(MARGIN * size));
    const view = this.view = {
      west: this.ranges.x_range.start - beside * metresPerPx, south: this.ranges.y_range.start - above * metresPerPx,
      metresPerPx, width: clientWidth + 2 * beside, height: clientHeight + 2 * above,
    };
    const rows = this.rows = recordsAt(this.field, this.rank, view), pixels = new Uint32Array(rows.length);
    for (let at = 0; at < rows.length; at++) if (rows[at] >= 0) pixels[at] = colours[rows[at]];
    this.records.show(pixels, view.width, view.height, view.west, view.south, metresPerPx);
    this.on.zoom(metresPerPx);
  }

  /** The row of the record that shows nearest to a place, or -1. */
  recordAt(x, y) {
    const {west, south, metresPerPx, width, height} = this.view;
    const across = Math.floor((x - west) / metresPerPx), up = Math.floor((y - south) / metresPerPx);
    let found = -1, least = PICK_PX ** 2;
    for (let j = Math.max(up - PICK_PX, 0); j < Math.min(up + PICK_PX, height); j++) {
      for (let i = Math.max(across - PICK_PX, 0); i < Math.min(across + PICK_PX, width); i++) {
        const away = (i - across) ** 2 + (j - up) ** 2;
        if (this.rows[j * width + i] >= 0 && away < least) [found, least] = [this.rows[j * width + i], away];
      }
    }
    return found;
  }
}
