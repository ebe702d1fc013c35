// A histogram of one quantity, kept and removed records stacked. Dragging across it selects a range.

import {GREY, KEPT} from "./layers.js";
import {allowSlowDrags, listen} from "./panes.js";

const BINS = 60;

export class Histogram {
  /** `onRange(low, high, final)` is called with the range while it is dragged, and when it is let go. */
  constructor(element, onRange) {
    const drag = new Bokeh.BoxSelectTool({dimensions: "width", continuous: true});
    this.across = new Bokeh.Range1d({start: 0, end: 1});
    this.up = new Bokeh.Range1d({start: 0, end: 1});
    const plot = Bokeh.Plotting.figure({
      tools: [drag], active_drag: drag, x_range: this.across, y_range: this.up, y_axis_type: null, toolbar_location: null,
      sizing_mode: "stretch_both", min_border: 2, outline_line_color: null, context_menu: null,
    });
    plot.xgrid.visible = false;
    plot.xaxis.minor_tick_line_color = null;
    plot.xaxis.ticker = new Bokeh.BasicTicker({desired_num_ticks: 4});
    this.source = new Bokeh.ColumnDataSource({data: {left: [], right: [], bottom: [], top: [], fill_color: []}});
    const columns = Object.fromEntries(Object.keys(this.source.data).map((field) => [field, {field}]));
    plot.add_glyph(new Bokeh.Quad({...columns, line_color: null}), this.source, {selection_glyph: null, nonselection_glyph: null});
    // The outer bins also hold all that lies beyond them, and so does a range that reaches them.
    listen(plot, "selectiongeometry", ({final, geometry: {x0, x1}}) => onRange(
      x0 < this.across.start + this.step ? -Infinity : x0, x1 > this.across.end - this.step ? Infinity : x1, final));
    allowSlowDrags(element);
    Bokeh.Plotting.show(plot, element);
  }

  show(field, name, selected) {
    const values = field[name], {breaks} = field.scales[name], span = breaks.at(-1) - breaks[0];
    const low = name === "moisture" ? Math.max(0, breaks[0] - span) : 0, high = breaks.at(-1) + span * (name === "time" ? 0.3 : 0.7);
    const step = this.step = (high - low) / BINS;
    const stacks = [field.colours.selected, field.colours.classes[2], GREY].map((colour) => ({colour, counts: new Int32Array(BINS)}));
    for (let row = 0; row < values.length; row++) {
      if (!field.on_field[row] || Number.isNaN(values[row])) continue;
      const bin = Math.min(Math.max(Math.floor((values[row] - low) / step), 0), BINS - 1);
      stacks[selected[row] ? 0 : field.reason[row] === KEPT ? 1 : 2].counts[bin]++;
    }
    const data = {left: [], right: [], bottom: [], top: [], fill_color: []};
    for (let bin = 0; bin < BINS; bin++) {
      let height = 0;
      for (const {colour, counts} of stacks) {
        data.left.push(low + bin * step);
        data.right.push(low + (bin + 1) * step);
        data.bottom.push(height);
        data.top.push(height += counts[bin]);
        data.fill_color.push(colour);
      }
    }
    this.across.setv({start: low, end: high});
    this.up.end = 1.03 * Math.max(1, ...data.top);
    this.source.data = data;
  }
}
